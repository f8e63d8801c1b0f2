package node

import (
	"context"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/pool"
)

func init() { pool.Of = func(n any) *pool.Pool { return n.(*Node).pool } }

func (n *Node) showPool(context.Context) error {
	n.pool = pool.Start(n.network, n.report)
	n.onClose(n.pool.Close)
	return nil
}

// report picks what every member may know. Sensor readings and the owner's settings are not among it.
func (n *Node) report() pool.Report {
	status := n.Status()
	report := pool.Report{Slots: status.Slots, Running: len(status.Tasks), Busy: status.Busy,
		CPUSecondsGiven: int64(status.CPUSecondsGiven), Jobs: n.registry.Live()}
	for _, j := range n.executor.FirstReleaseJobs() {
		report.Jobs = append(report.Jobs, pool.LiveJob{ID: j.ID, Name: j.Name, Submitter: j.Submitter, Counts: pool.Counts{Running: j.Running}, Served: true})
	}
	return report
}

func (n *Node) dropTasks(job string, submitter peer.ID) bool {
	e := n.working.Load()
	return e != nil && e.DropJob(job, submitter)
}
