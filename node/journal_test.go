package node_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/moyai-net/moyai/internal/job/journal"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func TestAJobIsOnDiskOnceItIsSubmitted(t *testing.T) {
	config := Config(t, "me", 0)
	submitted, err := Start(t, config).Submit(Context(t), Job(t, `steps: [{run: "true"}]`), jobs.Options{WaitForPeers: true})
	Must(t, err)
	asAfterACrash, err := os.ReadFile(filepath.Join(config.Home, "journal"))
	Must(t, err)

	path := filepath.Join(t.TempDir(), "journal")
	Write(t, path, string(asAfterACrash))
	found, err := journal.Open(path, slog.New(slog.DiscardHandler))
	Must(t, err)
	defer found.Close()
	headers, err := found.Headers()
	Must(t, err)
	if len(headers) != 1 || headers[0].Summary.ID != submitted.ID {
		t.Errorf("the journal has %+v, want the job %s", headers, submitted.ID)
	}
}
