package owner

import (
	"time"

	"github.com/moyai-net/moyai/internal/home"
)

const (
	pauseFile    = "pause"
	pauseVersion = 1
)

// pause is what the owner last asked for.
type pause struct {
	On bool `cbor:"1,keyasint,omitzero"`
	// Until is in Unix milliseconds, since it must hold across sleep and restarts. Zero has no end.
	Until int64 `cbor:"2,keyasint,omitzero"`
}

func loadPause(dir string) (pause, error) {
	p, _, err := home.Load[pause](dir, pauseFile, pauseVersion)
	return p, err
}

func (p pause) save(dir string) error { return home.Save(dir, pauseFile, pauseVersion, p) }

// reason is empty unless the pause holds.
func (p pause) reason(now time.Time) string {
	switch {
	case p.On && p.Until == 0:
		return "paused by its owner"
	case p.On && now.UnixMilli() < p.Until:
		return "paused by its owner until " + time.UnixMilli(p.Until).Format("Jan 2 15:04 MST")
	}
	return ""
}
