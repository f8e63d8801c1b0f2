package executor

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func TestAnnouncementsThatGetNoOffer(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		ended, open := r.open(alice, "ended", needOf(nap)), r.open(alice, "open", needOf(nap))
		ended.send(task.Down{End: true})
		ended.awaitHangUp()
		enough, useless := r.newAnnouncement(alice, "enough", needOf(nap)), r.newAnnouncement(alice, "useless", runNeed)
		enough.Enough, useless.Everyone = true, false
		warranted := r.newAnnouncement(alice, "j", needOf(nap))
		warranted.Warrant = warrant(alice, "j", volunteer)
		forExecutor := r.newAnnouncement(volunteer, "j", needOf(nap))
		forExecutor.Warrant = warrant(volunteer, "j", alice)
		for name, heard := range map[string]struct {
			from         peer.ID
			announcement task.Announcement
		}{
			"from an executor": {volunteer, warranted},
			"for a worker":     {alice, forExecutor},
			"a run that ended": {alice, ended.announcement},
			"a repeat":         {alice, open.announcement},
			"enough peers":     {alice, enough},
			"no need met":      {alice, useless},
			"a long ID":        {alice, r.newAnnouncement(alice, strings.Repeat("j", maxJobID+1), needOf(nap))},
			"too many needs":   {alice, r.newAnnouncement(alice, "j", make([]task.Need, task.MaxNeeds+1)...)},
		} {
			r.Hear(heard.from, heard.announcement)
			sleep(maxSpread)
			equal(t, "offers to "+name, len(r.dialed), 0)
		}
	})
}

func TestOnlyAKeeperWithAWarrantGetsAnotherPeersJob(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		done := r.open(alice, "j", needOf(nap)).succeed(napFor(0, "private")).Key
		forged := warrant(bob, "j", bob)
		forged.Signer = alice
		announcement := r.newAnnouncement(alice, "j", needOf(nap))
		for name, shown := range map[string]*wire.Signed[task.Warrant]{
			"no warrant":       nil,
			"another keeper's": warrant(alice, "j", standby),
			"another job's":    warrant(alice, "k", bob),
			"another signer's": warrant(bob, "j", bob),
			"a forged one":     forged,
		} {
			announcement.Warrant = shown
			r.Hear(bob, announcement)
			synctest.Wait()
			equal(t, "offers to a member with "+name, len(r.dialed), 0)
		}
		r.coordinate(bob, announcement).success(done)
	})
}

func TestSessionEndsWhenItsSubmitterLosesTheRight(t *testing.T) {
	var revoked atomic.Bool
	virtual(t, func(_ *rig, c *Config) {
		c.MaySubmit = func(id peer.ID) bool { return id != alice || !revoked.Load() }
	}, func(t *testing.T, r *rig) {
		c := r.coordinate(standby, r.newAnnouncement(alice, "j", needOf(nap)))
		c.awaitStart(c.assign(napFor(time.Hour, "")))
		revoked.Store(true)
		c.awaitHangUp()
		synctest.Wait()
		equal(t, "tasks", len(r.Status().Tasks), 0)
	})
}

func TestOfferWaitsByScoreAndHeedsEnough(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		announcement := r.newAnnouncement(alice, "j", needOf(nap))
		announcement.Spread = time.Second
		began := time.Now()
		r.coordinate(alice, announcement)
		if took := time.Since(began); took < 400*time.Millisecond || took > 600*time.Millisecond {
			t.Errorf("a peer of middling score offered after %v of a second", took)
		}
		announcement.Job = "k"
		r.Hear(alice, announcement)
		announcement.Enough = true
		r.Hear(alice, announcement)
		sleep(time.Second)
		equal(t, "offers", len(r.dialed), 0)
	})
}

func TestWaitingJobFindsAFunctionThatCameLater(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		helped, waiting := r.open(bob, "k", needOf(nap)), r.open(alice, "j", needOf(fill))
		began := time.Now()
		waiting.awaitHangUp()
		equal(t, "a bystander's stay", time.Since(began), rejudgeAfter)

		waiting = r.coordinate(alice, waiting.announcement)
		r.register(fill, idle)
		waiting.awaitHangUp()
		r.coordinate(alice, waiting.announcement).succeed(task.Spec{})
		equal(t, "time in all", time.Since(began), rejudgeAfter)
		helped.succeed(napFor(0, ""))
	})
}

func TestOnePeerCannotTakeEveryStream(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		for i := range task.MaxSessions + 10 {
			r.Hear(bob, r.newAnnouncement(bob, strconv.Itoa(i), needOf(nap)))
		}
		synctest.Wait()
		equal(t, "offers", len(r.dialed), task.MaxSessions)
		for range task.MaxSessions {
			<-r.dialed
		}
		r.open(alice, "j", needOf(nap)).succeed(napFor(0, ""))
	})
}

func TestCoordinatorThatBreaksTheProtocolIsDropped(t *testing.T) {
	for name, message := range map[string]task.Down{
		"an unknown need": {Assign: &task.Assign{Need: 1}},
		"too many needs":  {Ask: make([]task.Need, task.MaxNeeds)},
		"a huge need":     {Ask: []task.Need{{Function: strings.Repeat("f", maxNeedBytes)}}},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, nil, func(t *testing.T, r *rig) {
				c := r.open(alice, "j", needOf(nap))
				c.send(message)
				equal(t, "answers", c.awaitHangUp(), nil)
				r.Hear(alice, c.announcement)
				synctest.Wait()
				equal(t, "further offers", len(r.dialed), 0)
			})
		})
	}
}

func TestQueueIsBounded(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		for i := range task.MaxQueued {
			c.assign(napFor(time.Hour, strconv.Itoa(i)))
		}
		key := c.assign(napFor(time.Hour, "one too many"))
		receipt := c.receipt()
		equal(t, "key", receipt.Key, key)
		failed(t, receipt, task.PeerFault, "limit of 64")
	})
}

func TestVerdictsNameWhatIsLacking(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) {
		c.Slots, c.MaxMemory, c.Shares = 2, 1<<30, map[string]string{"ref": t.TempDir()}
		c.Sandbox, c.TrustMembers = "none", false
	})
	r.register(nap, idle)
	wasm := task.FunctionWasm
	cases := []struct {
		need  task.Need
		lacks string
	}{
		{task.Need{Function: wasm, CPUs: 2, Memory: 1 << 30, Uses: []string{"ref"}, Where: map[string]string{"site": "/tokyo"}}, ""},
		{needOf(nap), ""},
		{runNeed, "has no sandbox, so it runs only wasm and its offered functions, unless its owner gives --trust-members"},
		{task.Need{Function: "nap"}, "offers the function with other parameters: nap(in for string)"},
		{task.Need{Function: "upper"}, `offers no function "upper"`},
		{task.Need{Function: wasm, Where: map[string]string{"name": "ann"}}, "has the label name=tess, not name=ann"},
		{task.Need{Function: wasm, Where: map[string]string{"gpu": "yes"}}, "has no label gpu=yes"},
		{task.Need{Function: wasm, CPUs: 3}, "has too few slots: 2, for a task of 3 cpus"},
		{task.Need{Function: wasm, Memory: 2 << 30}, "has too little memory: 1.0 GiB, for a task of 2.0 GiB"},
		{task.Need{Function: wasm, Network: true}, "gives tasks no network, unless its owner gives --allow-network"},
		{task.Need{Function: wasm, Uses: []string{"conda"}}, `shares no folder "conda"`},
		{task.Need{Function: wasm, Programs: []string{"no-such-tool"}}, `has no program "no-such-tool"`},
		{task.Need{Function: wasm, Programs: []string{os.Args[0]}}, "has no program " + strconv.Quote(os.Args[0])},
	}
	c := r.open(alice, "j", runNeed)
	for _, asked := range cases {
		c.send(task.Down{Ask: []task.Need{asked.need}})
		verdicts := c.await("a verdict", func(m task.Up) bool { return m.Verdicts != nil }).Verdicts
		equal(t, "verdict", verdicts[0].Lacks, asked.lacks)
	}
	failed(t, c.run(script("true")), task.PeerFault, "no sandbox")
	equal(t, "functions", r.Status().Functions, []string{"wasm", "nap"})
	contains(t, "note", r.Status().SandboxNote, "--trust-members")
}

func TestToolsFollowAProgramsContent(t *testing.T) {
	tool, long := filepath.Join(t.TempDir(), "tool.exe"), time.Now().Add(-time.Hour)
	install := func(text string, age time.Duration) {
		if os.WriteFile(tool, []byte(text), 0o700) != nil || os.Chtimes(tool, long, long.Add(age)) != nil {
			t.Fatal("cannot install the program")
		}
	}
	install("one", 0)
	r := newRig(t, func(_ *rig, c *Config) { c.Programs = map[string]string{"tool": tool} })
	tools := func() []byte {
		verdict := r.open(alice, "j", task.Need{Function: task.FunctionRun, Programs: []string{"tool"}}).offer.Verdicts[0]
		equal(t, "lacks", verdict.Lacks, "")
		return verdict.Tools
	}
	before := tools()
	install("one", time.Minute)
	equal(t, "tools after the same program is installed again", tools(), before)
	install("two", 2*time.Minute)
	if slices.Equal(tools(), before) {
		t.Error("the digest is the same for another program")
	}
}

func TestStartNamesAMistakeInTheConfiguration(t *testing.T) {
	r, dir := newGoRig(t, nil), t.TempDir()
	for want, change := range map[string]func(*Config){
		`cannot share "ref"`:              func(c *Config) { c.Shares = map[string]string{"ref": filepath.Join(dir, "absent")} },
		"would both be $MOYAI_SHARE_A_B":  func(c *Config) { c.Shares = map[string]string{"a-b": dir, "a.b": dir} },
		`cannot offer the program "tool"`: func(c *Config) { c.Programs = map[string]string{"tool": dir} },
		`"nap" has nothing to run`:        func(c *Config) { c.Functions = append(c.Functions, nap) },
		`no sandbox "jail"`:               func(c *Config) { c.NoCommands, c.Sandbox = false, "jail" },
	} {
		config := r.setup
		change(&config)
		if _, err := Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
