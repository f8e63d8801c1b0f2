package network_test

import (
	"fmt"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/natlab"
)

func TestMembersFindEachOtherOnANewLAN(t *testing.T) {
	t.Parallel()
	lab := natlab.New(t, natlab.Campus)
	office := lab.Router(natlab.Firewall)
	a, b := office.Behind().Peer("a"), office.Behind().Peer("b")
	a.Kill()
	b.Kill()

	// No remembered address leads anywhere now, so only mDNS can help.
	hotel := lab.Router(natlab.Firewall)
	a.MoveTo(hotel)
	b.MoveTo(hotel)
	a.Start()
	b.Start()
	lab.Await(func() error {
		if path := a.Sees()["b"].Path; path != "direct" {
			return fmt.Errorf("the path from a to b is %q", path)
		}
		return nil
	})
}
