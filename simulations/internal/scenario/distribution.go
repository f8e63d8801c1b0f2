package scenario

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	fixed       = "fixed"
	exponential = "exponential"
	weibull     = "weibull"
	logNormal   = "lognormal"
)

// Distribution describes a duration that varies.
type Distribution struct {
	kind              string
	mean, least, most time.Duration
	// shape is Weibull's k, or the log-normal's sigma.
	shape float64
}

// unit draws a number whose mean is 1.
func (d Distribution) unit(random *rand.Rand) float64 {
	switch d.kind {
	case exponential:
		return random.ExpFloat64()
	case weibull:
		return math.Pow(random.ExpFloat64(), 1/d.shape) / math.Gamma(1+1/d.shape)
	case logNormal:
		return math.Exp(d.shape*random.NormFloat64() - d.shape*d.shape/2)
	default:
		return 1
	}
}

func (d Distribution) clip(length float64) time.Duration {
	return time.Duration(min(max(length, float64(d.least)), float64(d.most)))
}

func (d Distribution) draw(random *rand.Rand) time.Duration {
	return d.clip(d.unit(random) * float64(d.mean))
}

// drawAll scales its draws so that, once clipped, they have the mean. Seeds
// then differ in how the work is cut up, and not in how much there is.
func (d Distribution) drawAll(random *rand.Rand, count int) []time.Duration {
	units, lengths := make([]float64, count), make([]time.Duration, count)
	for i := range units {
		units[i] = d.unit(random)
	}
	scale := float64(d.mean)
	for range 100 {
		sum := 0.0
		for i, unit := range units {
			lengths[i] = d.clip(unit * scale)
			sum += float64(lengths[i])
		}
		excess := sum / float64(count) / float64(d.mean)
		if math.Abs(excess-1) < 1e-6 {
			break
		}
		scale /= excess
	}
	return lengths
}

// distribution reads a duration, which is then always the same, or a mapping.
func (r *reader) distribution(n *yamlfile.Node, key string, least time.Duration) Distribution {
	d := Distribution{kind: fixed, least: least, most: maxDuration}
	if n.Kind != yamlfile.Mapping {
		d.mean = r.duration(n, key, least)
		return d
	}
	m := r.mapping(n, key, "distribution", "mean", "shape", "sigma", "min", "max")
	d.mean = r.duration(m.need("mean"), "mean", least)
	d.kind = r.choice(m.need("distribution"), "distribution", fixed, exponential, weibull, logNormal)
	for _, own := range [][2]string{{weibull, "shape"}, {logNormal, "sigma"}} {
		if kind, key := own[0], own[1]; kind == d.kind {
			d.shape = r.number(m.need(key), key, 0.1, 5)
		} else if m.has(key) {
			r.Fail(m.get(key).At, key+" belongs to the "+kind+" distribution", "remove it, or write distribution: "+kind)
		}
	}
	if m.has("min") {
		d.least = max(r.duration(m.get("min"), "min", 0), least)
	}
	if m.has("max") {
		d.most = r.duration(m.get("max"), "max", least)
	}
	if d.mean < d.least || d.mean > d.most {
		r.Fail(m.need("mean").At, "the mean does not lie between min and max", "change one of the three")
	}
	return d
}
