package results

import (
	"context"
	"sync"
)

// turns has a channel for each results folder whose turn is taken. It closes when that ends.
var turns sync.Map

// takeTurn waits until no other job of this process writes a folder result
// under Dir. Two at once would leave a mixture of their files.
func (f Folder) takeTurn(ctx context.Context) (end func(), _ error) {
	mine := make(chan struct{})
	for {
		other, taken := turns.LoadOrStore(f.Dir, mine)
		if !taken {
			return func() {
				turns.Delete(f.Dir)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
