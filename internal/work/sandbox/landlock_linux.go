package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The versions of Landlock that first cover these.
const (
	abiTruncate    = 3 // Linux 6.2
	abiScopes      = 6 // Linux 6.12: signals and abstract sockets
	abiUnixSockets = 9
)

const (
	readRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileRights are those that a rule for a single file may hold.
	fileRights   = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	deviceRights = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	// sharedMemoryRights let a task use the names that it chose, and not find out others.
	sharedMemoryRights = deviceRights | ll.AccessFSMakeReg | ll.AccessFSRemoveFile
	allRights          = ll.AccessFSTruncate<<1 - 1
)

// landlock is the back end of [Landlock]. Tasks see the machine's own paths, as
// under [none], and the kernel refuses them those that the plan does not grant.
type landlock struct {
	none
	ruleset int
	guard   guard
}

func (l *landlock) Enter(plan Plan) (err error) {
	abi, layout := landlockABI(plan), l.Layout(plan.Dir)
	local := abi >= abiUnixSockets
	l.guard = guard{scratch: []string{layout.Task, layout.Temp}, temp: layout.Temp}
	sockets := socketRules(plan.Network, local)
	if !plan.Network && canTakeSockets() {
		sockets, local = append(ownSocketRules(), sockets...), true
	}
	l.guard.rules = slices.Concat([]rule{javaRule()}, commonRules(), guardedRules(), l.guard.standInRules(), driverRules(plan, local), sockets)
	l.ruleset, err = newRuleset(plan, abi, l.guard.scratch)
	return err
}

func (l *landlock) Confine() error {
	if err := dropPrivileges(); err != nil {
		return err
	}
	if err := errors.Join(ll.LandlockRestrictSelf(l.ruleset, 0), unix.Close(l.ruleset)); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	return l.guard.filterThread(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
}

// landlockABI returns 0 where there is no Landlock.
func landlockABI(plan Plan) int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	if plan.LandlockABI > 0 {
		return min(abi, plan.LandlockABI)
	}
	return abi
}

// ruleset is a Landlock ruleset that is being filled.
type ruleset struct {
	fd     int
	grants []grant
}

// newRuleset allows the grants, and everything in the scratch folders.
func newRuleset(plan Plan, abi int, scratch []string) (int, error) {
	switch {
	case abi == 0:
		return 0, errors.New("the kernel has no Landlock, or it is turned off")
	case abi < abiTruncate:
		return 0, fmt.Errorf("the kernel has Landlock %d, and %d (Linux 6.2) is needed", abi, abiTruncate)
	}
	attributes := ll.RulesetAttr{HandledAccessFS: allRights}
	if abi >= abiScopes {
		attributes.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	if abi >= abiUnixSockets {
		attributes.HandledAccessFS |= ll.AccessFSResolveUnix
	}
	fd, err := ll.LandlockCreateRuleset(&attributes, 0)
	if err != nil {
		return 0, fmt.Errorf("make a Landlock ruleset: %w", err)
	}
	r := ruleset{fd: fd, grants: plan.Sight.Grants}
	errs := []error{r.add("/proc", ll.AccessFSReadFile|ll.AccessFSReadDir)}
	for _, dir := range scratch {
		errs = append(errs, r.add(dir, attributes.HandledAccessFS&^(ll.AccessFSMakeChar|ll.AccessFSMakeBlock)))
	}
	for _, path := range slices.Concat(devices, plan.Devices) {
		errs = append(errs, r.add(path, deviceRights))
	}
	if shared, err := RealPath(sharedMemory); err == nil && !within(plan.Dir, shared) {
		errs = append(errs, r.add(shared, sharedMemoryRights))
	}
	for _, g := range plan.Sight.Grants {
		if !g.Hidden {
			errs = append(errs, r.addReadable(g.Path))
		}
	}
	return fd, errors.Join(errs...)
}

// addReadable allows a folder entry by entry if it holds a hidden path, since Landlock has no rule that denies.
func (r ruleset) addReadable(path string) error {
	if slices.Contains(r.grants, grant{Path: path, Hidden: true}) {
		return nil
	}
	if !slices.ContainsFunc(r.grants, func(g grant) bool { return g.Hidden && within(g.Path, path) }) {
		return r.add(path, readRights)
	}
	entries, _ := os.ReadDir(path) // what cannot be listed stays unreadable
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			continue
		}
		if err := r.addReadable(filepath.Join(path, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (r ruleset) add(path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if err := ll.LandlockAddPathBeneathRule(r.fd, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0); err != nil {
		return &fs.PathError{Op: "allow", Path: path, Err: err}
	}
	return nil
}
