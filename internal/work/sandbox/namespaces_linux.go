package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// namespaces is the back end of [Namespaces]. The helper is process 1 in them.
type namespaces struct {
	plan Plan
	root *privateRoot
	pids pidRange
	// guard is nil if the slot can have none. A thread can have only one at a time.
	guard *guard
}

func (*namespaces) Layout(string) Layout {
	return Layout{Task: privateTask, Temp: privateTemp, Bin: privateBin, Private: true}
}

func (*namespaces) Start(helper *exec.Cmd, plan Plan) error {
	addNamespaces(helper.SysProcAttr, plan.Network)
	index, lease := leasePIDs()
	if helper.Env = append(helper.Env, rangeVariable+"="+strconv.Itoa(index)); lease != nil {
		defer lease.Close()
		helper.ExtraFiles = append(helper.ExtraFiles, lease)
	}
	err := helper.Start()
	if refused, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the system refuses a user namespace: %w", refused.Err)
	}
	return err
}

func addNamespaces(attributes *syscall.SysProcAttr, network bool) {
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if !network {
		attributes.Cloneflags |= unix.CLONE_NEWNET
	}
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	// The helper reads /proc for tasks that have made themselves private, hence CAP_SYS_PTRACE.
	// An overlay works with the rights of its mounter, in a folder that has no permissions.
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_DAC_OVERRIDE}
}

func (n *namespaces) Enter(plan Plan) error {
	if os.Getpid() != 1 {
		return errors.New("the helper has no PID namespace of its own")
	}
	n.plan, n.pids = plan, openPIDRange()
	// Software chooses paths in the root, and must not open up a folder that its owner has locked.
	if err := obeyingPermissions(func() (err error) {
		n.root, err = enterPrivateRoot(plan)
		return err
	}); err != nil {
		return err
	}
	if err := raiseLoopback(plan.Network); err != nil {
		return fmt.Errorf("set up the private network: %w", err)
	}
	return nil
}

// Confine closes what a private root leaves open.
func (n *namespaces) Confine() error {
	if err := dropPrivileges(); err != nil {
		return err
	}
	// Abstract sockets, the desktop's among them, come with the machine's network.
	local := !n.plan.Network
	if n.plan.Network && landlockABI(n.plan) >= abiScopes {
		ruleset, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{Scoped: ll.ScopeAbstractUnixSocket}, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(ll.LandlockRestrictSelf(ruleset, 0), unix.Close(ruleset)); err != nil {
			return err
		}
		local = true
	}
	rules := slices.Concat(commonRules(), driverRules(n.plan, local), socketRules(true, local))
	if len(n.plan.Devices) > 0 {
		return n.setGuard(append(rules, renameRules()...), &n.root.overlay)
	}
	err := n.setGuard(rules, nil)
	// In some containers the peer has a guard already.
	if errors.Is(err, unix.EBUSY) {
		_, err = filterThread(rules, 0)
	}
	return err
}

// setGuard adds rules to the calling thread's, and replaces the guard with one that answers them too.
func (n *namespaces) setGuard(rules []rule, o *overlay) error {
	if n.guard != nil {
		n.guard.retire()
		n.guard = nil
	}
	g := &guard{rules: append([]rule{javaRule()}, rules...), overlay: o}
	err := g.filterThread(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // before Linux 5.19
		err = g.filterThread(0)
	}
	if err == nil {
		n.guard = g
	}
	return err
}

func (n *namespaces) Overlay(layers []string) (err error) {
	o := &n.root.overlay
	var folders bool
	var unconfined sync.WaitGroup
	unconfined.Go(func() {
		if err = o.unmount(); err == nil && len(layers) > 0 {
			err = o.mount(layers)
			folders = (n.guard == nil || n.guard.overlay == nil) && o.hasFolders()
		}
	})
	// The slot's tasks are spared the guard on renames until one could need it.
	if unconfined.Wait(); err != nil || !folders {
		return err
	}
	return n.setGuard(renameRules(), o)
}

func (n *namespaces) NeedsCopies() bool { return n.root.overlay.needsCopies.Swap(false) }

func (n *namespaces) Scratch(slot *os.Root) []Scratch {
	return []Scratch{
		{Root: slot, Name: TempDir, Mounts: n.root.fixed[privateTemp]},
		{Root: n.root.dev, Name: "shm", Mounts: n.root.fixed[sharedMemory]},
	}
}

func (*namespaces) SharedMemory() int64 {
	var stat unix.Statfs_t
	if unix.Statfs(sharedMemory, &stat) != nil {
		return ipcMemory()
	}
	return ipcMemory() + int64(stat.Blocks-stat.Bfree)*int64(os.Getpagesize())
}

// raiseLoopback lets a task's processes talk to each other over TCP.
func raiseLoopback(sharedNetwork bool) error {
	if sharedNetwork {
		return nil
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}
