package discovery

import (
	"testing"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func FuzzAnnouncement(f *testing.F) {
	job := cid.MustParse("bafkqaaa").Bytes()
	f.Add(wire.Marshal(notice{job, []string{"run"}, []byte("needs"), membership.Addrs{{4, 127, 0, 0, 1}, {0xff}, {}}}))
	f.Add(wire.Marshal(notice{Job: job[:2]}))
	f.Add([]byte{0xf6})
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := parseNotice("sender", data)
		if err == nil && (!h.Job.Defined() || len(h.sender.Addrs) > membership.MaxAddrs) {
			t.Errorf("accepted %+v", h)
		}
	})
}
