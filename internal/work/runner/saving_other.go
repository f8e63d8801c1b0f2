//go:build !linux

package runner

import (
	"os"
	"time"
)

// freeze allows a moment for writes that are under way, since nothing tells when they have ended.
func (p *process) freeze() {
	p.suspend()
	time.Sleep(watchPeriod)
}

// writing gives nothing: this system does not tell which files are open.
func (*process) writing(string) map[string]int64 { return nil }

func (p *process) terminate() []*os.File {
	p.group.terminate()
	return nil
}
