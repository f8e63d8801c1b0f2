package browsertest_test

import (
	"log/slog"
	"net"
	"net/url"
	"runtime"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/work/executor"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// markup must stay text wherever it is shown.
const markup = "</script><mark>hi</mark>"

// daemon is a node with its page.
type daemon struct {
	*node.Node
	settings *config.Live
	page     *web.Server
	// address is what a bookmark of the page holds.
	address string
}

func (b *browser) starts(c node.Config) *daemon {
	settings := config.New()
	settings.Node = c
	n := nodetest.Start(b, c)
	d := &daemon{Node: n, settings: settings.Live(n)}
	b.serves(d)
	return d
}

// serves gives the node a new server, as a restart does.
func (b *browser) serves(d *daemon) {
	d.page = web.New(d.Node, d.settings)
	b.Cleanup(d.page.Close)
}

// opens does what "peer ui" does.
func (b *browser) opens(d *daemon) *daemon {
	b.Helper()
	links, err := d.page.Open(server.Opening{})
	nodetest.Must(b, err)
	d.address, _, _ = strings.Cut(links.Once, "#")
	b.goes(links.Once)
	b.sees("h2", "My limits")
	return d
}

func (b *browser) submitsFrom(n *node.Node, text string, options jobs.Options, files ...string) string {
	b.Helper()
	job, err := n.Submit(nodetest.Context(b), nodetest.Job(b, text, files...), options)
	nodetest.Must(b, err)
	return job.ID
}

func volunteers(b *browser) {
	me := b.starts(nodetest.Config(b, "me", 4))
	bob := nodetest.Join(b, me.Node, nodetest.Config(b, "bob", 0))
	b.opens(me)
	if address := evaluate[string](b, "location.href"); address != me.address {
		b.Errorf("the address bar shows %s", address)
	}
	b.goes("about:blank")
	b.goes(me.address)
	b.sees("h1", "Ready to help")

	b.submitsFrom(bob, `{name: render, steps: [{name: quick, run: touch a, out: [a]}, {name: slow, cpus: 3, each: ["`+markup+`"], in: [a], run: sleep 600}]}`, jobs.Options{})
	b.sees("tr", "bobrender slow · "+markup)
	b.sees("h1", "Working for bob")
	b.counts(".slots .running", 3)
	b.sees(".gifts", "bob1 task")
	b.inspects("machine")

	executor.Of(me.Node).Suspend("its owner is using it")
	b.sees("p", "It has suspended 1 task")
	b.lacks("h2", "Running here")
	b.counts(".slots .running", 0)
	executor.Of(me.Node).Resume()

	b.doubleClicks("Pause for an hour", "Resume")
	b.focuses("Resume")
	if busy := me.Status().Busy; !strings.Contains(busy, "until") {
		b.Errorf("after a pause for an hour the peer is %q", busy)
	}
	b.sees("h1", "Paused")
	b.presses(enter)
	b.sees("h1", "Working for bob")
	b.doubleClicks("Pause until I resume", "Resume")
	b.doubleClicks("Resume", "Pause until I resume")
	b.focuses("Pause until I resume")
}

func setsLimits(b *browser) {
	me := b.opens(b.starts(nodetest.Config(b, "me", 1)))
	for name, want := range map[string]string{"slots": "all " + strconv.Itoa(runtime.NumCPU()), "max-memory": "iB", "max-disk": "iB free"} {
		if got := evaluate[string](b, "document.querySelector('[name="+name+"]').placeholder"); !strings.Contains(got, want) {
			b.Errorf("the default of %s reads %q", name, got)
		}
	}
	b.types("[name=slots]", "3")
	b.types("[name=max-memory]", "lots"+enter)
	b.sees(".limits .warning", `"lots" is not a size`)
	b.types("[name=max-memory]", "8"+enter)
	b.sees(".limits .warning", "needs a unit, such as 8M or 8G")
	if slots := me.Status().Slots; slots != 1 {
		b.Errorf("a refused form has set %d slots", slots)
	}
	for name, value := range map[string]string{"max-memory": "1G", "max-disk": "2G", "max-upload": "3M", "max-download": "4M", "hours": "mon-sun"} {
		b.types("[name="+name+"]", value)
	}
	b.clicks("Save")
	b.sees(".limits", "Saved")
	if c := me.settings.Config(); me.Status().Slots != 3 || c.MaxMemory != 1<<30 || c.MaxDisk != 2<<30 || c.MaxUpload != 3<<20 || c.MaxDownload != 4<<20 || c.Hours != "mon-sun" {
		b.Errorf("the settings are %+v", c)
	}
	b.types("[name=max-disk]", enter)
	nodetest.Until(b, "the default", func() bool { return me.settings.Config().MaxDisk == 0 })
	b.sees(".limits", "Saved")

	// A field that was typed in follows "peer set" again, once it is saved.
	changes, err := config.ParseChanges([]string{"slots=2"}, "")
	nodetest.Must(b, err)
	nodetest.Must(b, me.settings.Set(changes))
	awaits[bool](b, "document.querySelector('[name=slots]').value === '2'")
}

func keepsABookmark(b *browser) {
	me := b.starts(nodetest.Config(b, "me", 0))
	nodetest.Must(b, me.page.Last(slog.Default()))
	bookmark := b.opens(me).address
	me.page.Close()
	b.sees("#alert", "does not answer")
	b.serves(me)
	nodetest.Must(b, me.page.Last(slog.Default()))
	b.sees("h1", "Lending no cores")
	b.goes("about:blank")
	b.goes(bookmark)
	b.clicks("Network")
	b.clicks("Make an invite")
	b.sees("#alert", "desktop's menu")

	b.goes("about:blank")
	b.opens(me)
	b.clicks("Replace its key")
	b.clicks("End all links")
	awaits[bool](b, "location.href !== '"+bookmark+"' && document.querySelector('h1')")
	b.goes(bookmark)
	b.sees("#alert", "no longer works")
}

func meetsAHungDaemon(b *browser) {
	me := b.opens(b.starts(nodetest.Config(b, "me", 0)))
	address, err := url.Parse(me.address)
	nodetest.Must(b, err)
	// The page is held still, so that it does not see the moment in which the port refuses it.
	evaluate[any](b, "Object.defineProperty(document, 'hidden', {value: true, configurable: true}) && null")
	awaits[bool](b, "asking.size === 0")
	me.page.Close()
	silent, err := net.Listen("tcp", address.Host)
	nodetest.Must(b, err)
	defer silent.Close()
	evaluate[any](b, "delete document.hidden")
	b.sees(".badge", "out of touch")
	b.sees("#alert", "does not answer")
	b.counts("h1", 0)
}

func losesTouch(b *browser) {
	founder := nodetest.Start(b, nodetest.Config(b, "founder", 0))
	me := b.opens(b.starts(nodetest.Config(b, "me", 1)))
	b.sees("h1", "Not in a pool")
	joins := func(d *daemon) {
		invitation, err := founder.Invite(node.InviteOptions{})
		nodetest.Must(b, err)
		nodetest.Must(b, d.Join(nodetest.Context(b), invitation.Token))
		b.sees("h1", "Ready to help")
	}
	joins(me)
	nodetest.Must(b, me.Leave(nodetest.Context(b)))
	b.sees("h1", "Not in a pool")

	joins(b.opens(b.starts(nodetest.Config(b, "unwanted", 1))))
	_, err := founder.Revoke(nodetest.Context(b), "unwanted")
	nodetest.Must(b, err)
	b.sees("h1", "removed from its network")
	b.lacks("button", "Pause")
	b.clicks("Network")
	b.sees("h2", "removed from its network")
	b.sees("p", "revoked its membership")

	joins(b.opens(b.starts(nodetest.Config(b, "last", 1))))
	nodetest.Must(b, founder.Close())
	b.sees("h1", "Not connected")
}
