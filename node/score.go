package node

import (
	"cmp"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/scoring"
)

var builtinScorers = map[string]scoring.Scorer{"soonest": scoring.Soonest, "steadiest": scoring.Steadiest, "roomiest": scoring.Roomiest}

// senses is what a peer knows of its machine. A simulated peer has none.
type senses struct {
	*scoring.Sensors
	speed func() float64
}

func newSenses(home string) senses {
	return senses{scoring.NewSensors(home), sync.OnceValue(scoring.Speed)}
}

// score fills in an offer's scores, and reports whether this peer has the scorer.
func (n *Node) score(name string, offer *task.Offer) bool {
	var history scoring.History
	if n.senses.Sensors != nil {
		history.Samples, offer.Speed = n.senses.Samples(), float32(n.senses.speed())
	}
	history.Stays, history.Staying = n.rules.Stays()
	scorer := n.config.Scorers[name]
	if scorer == nil {
		scorer = builtinScorers[cmp.Or(name, "soonest")]
	}
	if offer.Steadiness = float32(scoring.Steadiest(history)); scorer != nil {
		offer.Score = float32(min(max(scorer(history), 0), 1))
	}
	return scorer != nil
}
