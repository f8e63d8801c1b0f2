package node

import (
	"runtime"
	"strings"

	"github.com/moyai-net/moyai/internal/work/cgroup"
)

// openCgroup goes on without a cgroup that does not work, since tasks are measured and niced either way.
func (n *Node) openCgroup() *cgroup.Tree {
	c := &n.config
	if c.Cgroup == "" || c.NoCommands {
		return nil
	}
	tree, err := cgroup.Open(c.Cgroup, c.KeepPriority)
	if err == nil {
		err = tree.SetMaxMemory(c.MaxMemory)
	}
	if n.cgroupErr = err; err != nil {
		c.Logger.Warn("tasks get no cgroup of their own", "error", err)
		return nil
	}
	n.cgroup = tree
	return tree
}

// cgroupFinding says how tasks are kept out of the owner's way. It is empty where there are no cgroups.
func (n *Node) cgroupFinding() Finding {
	finding := Finding{Topic: "cgroup", OK: true}
	switch {
	case runtime.GOOS != "linux":
		return Finding{}
	case n.cgroupErr != nil:
		finding.OK, finding.Detail = false, "none: "+n.cgroupErr.Error()
	case n.cgroup == nil && n.config.KeepPriority:
		finding.Detail = "none: tasks have normal priority (--keep-priority), and their memory is measured"
	case n.cgroup == nil:
		finding.Detail = "none: tasks give way only to programs in this peer's cgroup, and their memory is measured"
		finding.Advice = "to have them give way to all your programs, start the peer with: peer service install"
	default:
		does, lacks := n.cgroup.Describe()
		if finding.Detail = does; len(lacks) > 0 {
			finding.Detail = strings.TrimPrefix(does+"; no "+strings.Join(lacks, " or ")+" controller", "; ")
			finding.Advice = "tasks are still niced and measured. For the rest, the system must use only version 2 of cgroups,\n" +
				`and have "Delegate=cpu io memory pids" in user@.service`
		}
	}
	return finding
}
