package availability

import (
	"errors"
	"path/filepath"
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
	// unknown means that what the owner asked for was lost.
	unknown bool
}

// loadPause takes a damaged file for a pause with no end, until the owner pauses or resumes: tasks
// must not start on a machine whose owner may have stopped them. A private peer runs only the owner's own.
func loadPause(config Config) (pause, error) {
	p, found, err := home.Load[pause](config.Home, pauseFile, pauseVersion)
	if errors.Is(err, home.ErrDamaged) {
		err = home.SetAside(filepath.Join(config.Home, pauseFile), config.Logger, err,
			"in case it held a pause, this peer's daemon takes no tasks until you run: peer resume")
	}
	p.unknown = !found && !config.Private && home.OnlyAside(config.Home, pauseFile)
	return p, err
}

func (p pause) save(dir string) error { return home.Save(dir, pauseFile, pauseVersion, p) }

// reason is empty unless the pause holds.
func (p pause) reason(now time.Time) string {
	switch {
	case p.unknown:
		return "paused since its pause file was damaged, until its owner runs: peer resume"
	case p.On && p.Until == 0:
		return "paused by its owner"
	case p.On && now.UnixMilli() < p.Until:
		return "paused by its owner until " + time.UnixMilli(p.Until).Format("Jan 2 15:04 MST")
	}
	return ""
}
