package report

import (
	"errors"
	"image/color"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
)

// palette is Okabe and Ito's, whose colours the colour-blind can tell apart.
var palette = []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}}

type chart struct {
	title, x, y string
	lines       []line
}

type line struct {
	name   string
	points plotter.XYs
	marked bool
}

// plot draws each variant's median run, or only the first's where lines would crowd.
func (r Report) plot(dir string) error {
	var longest time.Duration
	for _, v := range r.Variants {
		if v.Cores == 0 {
			longest = max(longest, v.median().End().At)
		}
	}
	unit, x := time.Second, "simulated seconds"
	if longest > 6*time.Hour {
		unit, x = time.Hour, "simulated hours"
	}
	over := func(name string, v Variant, value func(outcome.Sample) float64) line {
		l := line{name: name}
		for _, s := range v.median().Timeline {
			l.points = append(l.points, plotter.XY{X: float64(s.At) / float64(unit), Y: value(s)})
		}
		return l
	}

	first := r.Variants[0]
	peers := chart{"live peers (" + first.Name() + ")", x, "count", []line{
		over("slots", first, func(s outcome.Sample) float64 { return float64(s.Slots) }),
		over("running tasks", first, func(s outcome.Sample) float64 { return float64(s.Running) }),
		over("peers", first, func(s outcome.Sample) float64 { return float64(s.Peers) }),
	}}
	moved, size := chart{title: "bytes by path (" + first.Name() + ")", x: x, y: "MiB moved"}, float64(humanize.MiByte)
	if total := first.median().End().Bytes; slices.Max(total[:]) > 2*humanize.GiByte {
		moved.y, size = "GiB moved", humanize.GiByte
	}
	for path := range outcome.Paths {
		moved.lines = append(moved.lines, over(path.String(), first, func(s outcome.Sample) float64 { return float64(s.Bytes[path]) / size }))
	}
	work := chart{title: "useful and repeated work (" + first.Name() + ")", x: x, y: "% of the job's work"}
	addWork := func(v Variant, suffix string) {
		whole := v.median().Work
		work.lines = append(work.lines, over("useful"+suffix, v, func(s outcome.Sample) float64 { return 100 * s.Useful / whole }),
			over("repeated"+suffix, v, func(s outcome.Sample) float64 { return 100 * s.Repeated / whole }))
	}
	addWork(first, "")
	if i := slices.IndexFunc(r.Variants, func(v Variant) bool { return v.Policy == outcome.NoCheckpoints }); i >= 0 {
		addWork(r.Variants[i], ", with no checkpoints")
	}
	progress := chart{title: "progress", x: x, y: "tasks done"}
	measured, linear := line{name: "modelled", marked: true}, line{name: "one for each core", points: plotter.XYs{{}}}
	for _, v := range r.Variants {
		if v.Cores == 0 {
			progress.lines = append(progress.lines, over(v.Name(), v, func(s outcome.Sample) float64 { return float64(s.Done) }))
		} else if t, cores := v.median(), float64(v.Cores); t.Problem == "" {
			measured.points = append(measured.points, plotter.XY{X: cores, Y: t.speedUp()})
			linear.points = append(linear.points, plotter.XY{X: cores, Y: cores})
		}
	}

	name, speedUp := terminal.Clean(r.Scenario.Name), filepath.Join(dir, "speedup.png")
	err := errors.Join(peers.save(name, filepath.Join(dir, "peers.png")), progress.save(name, filepath.Join(dir, "progress.png")),
		moved.save(name, filepath.Join(dir, "bytes.png")), work.save(name, filepath.Join(dir, "work.png")))
	if len(measured.points) > 0 {
		return errors.Join(err, chart{"speed-up", "steady cores", "work / finish time", []line{measured, linear}}.save(name, speedUp))
	}
	// An earlier run's plot would pass for this one's.
	if stale := os.Remove(speedUp); !errors.Is(stale, fs.ErrNotExist) {
		return errors.Join(err, stale)
	}
	return err
}

func (c chart) save(scenario, path string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = scenario+": "+c.title, c.x, c.y
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.ThumbnailWidth, p.Legend.Padding = true, true, 8, 30, 2
	p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(roundTicks), plot.TickerFunc(roundTicks)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	p.Add(grid)
	for i, l := range c.lines {
		drawn, marks, err := plotter.NewLinePoints(l.points)
		if err != nil {
			return err
		}
		drawn.Color, drawn.Width, drawn.Dashes = palette[i%len(palette)], 1.5, plotutil.Dashes(i)
		if p.Add(drawn); l.marked {
			marks.Color, marks.Radius = drawn.Color, 4
			p.Add(marks)
		}
		p.Legend.Add(l.name, drawn)
	}
	// The room above the lines is for the legend.
	p.X.Min, p.Y.Min, p.X.Max, p.Y.Max = 0, 0, 1.02*p.X.Max, max(p.Y.Max, 1)*(1+0.075*float64(len(c.lines)))
	return p.Save(7*vg.Inch, 4*vg.Inch, path)
}

// roundTicks marks the multiples of 1, 2 or 5 times a power of ten.
func roundTicks(_, most float64) []plot.Tick {
	step := math.Pow(10, math.Floor(math.Log10(most/2)))
	switch {
	case most/step > 10:
		step *= 2
	case most/step < 4:
		step /= 2
	}
	var ticks []plot.Tick
	for i := 0.0; i*step <= most; i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: humanize.Commaf(math.Round(i*step*1e6) / 1e6)})
	}
	return ticks
}
