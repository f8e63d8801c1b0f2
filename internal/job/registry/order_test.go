package registry_test

import (
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func TestAnOrderCountsOnlyFromAnAdminAndForItsOwnJob(t *testing.T) {
	founder := Start(t, Config(t, "founder", 0))
	bob, eve, admin := Join(t, founder, Config(t, "bob", 0)), Join(t, founder, Config(t, "eve", 0)), Start(t, Config(t, "admin", 0))
	invitation, err := founder.Invite(node.InviteOptions{Role: "admin"})
	Must(t, err)
	Must(t, admin.Join(Context(t), invitation.Token))
	Until(t, "all to meet", func() bool { return bob.Status().Peers == 3 && eve.Status().Peers == 3 })
	submit := func() string {
		job, err := bob.Submit(Context(t), Job(t, "steps: [{run: 'true'}]"), jobs.Options{WaitForPeers: true})
		Must(t, err)
		return job.ID
	}
	first, second := submit(), submit()
	// eve carries each order, as any member may.
	try := func(signer *node.Node, signedFor, sentFor, refusal, cancelledBy string) {
		t.Helper()
		err := registry.Of(eve).CarryOrder(Context(t), registry.Of(signer), registry.Of(bob), signedFor, sentFor)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("the order gave the error %v, want %q", err, refusal)
		}
		report, err := bob.Report(Context(t), sentFor)
		if Must(t, err); report.CancelledBy != cancelledBy || (report.State == jobs.Cancelled) != (cancelledBy != "") {
			t.Errorf("the job is %s by %q, want by %q", report.State, report.CancelledBy, cancelledBy)
		}
	}
	try(eve, first, first, "only the founder and admins", "")
	try(admin, first, second, "malformed", "")
	try(admin, first, first, "", "admin")
	_, err = founder.Revoke(Context(t), "admin")
	Must(t, err)
	try(admin, second, second, "only the founder and admins", "")
}
