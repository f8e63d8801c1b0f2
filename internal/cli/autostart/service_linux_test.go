package autostart_test

// These tests run the service under a real systemd. Where the kernel gives version 2
// of cgroups its controllers, as it does under .ci/vm, they check what it enforces too.

import "testing"

const (
	tasksCgroup = manager + "/moyai-tasks.service/tasks"
	// countSleepers prints how many tasks are in "sleep 600".
	countSleepers = `pgrep -cxf 'sleep 600' || true`
	whereTaskRuns = `submit each 'grep ^0:: /proc/self/cgroup; : {}' ::: 1`
	inTaskUnit    = `^0::/user@65534.service/moyai-tasks.service/tasks/\d+$`
)

func TestServiceLife(t *testing.T) {
	t.Parallel()
	l := logIn(t)
	l.install("")
	l.run(whereTaskRuns, inTaskUnit)
	l.run(`systemctl --user show moyai moyai-tasks -p ControlGroup -p IOWeight -p CPUWeight`,
		`^ControlGroup=.*/app.slice/moyai.service$`, `^CPUWeight=(1|idle|0)$`, `^IOWeight=1$`)
	if l.has("cpu") && l.has("memory") {
		l.run("peer status", `^cgroup +idle CPU weight, .*hard memory limits$`)
	} else {
		l.run("peer doctor", `cgroup +.*no .* controller$`)
	}

	// After a crash the daemon comes back, and no task is left running behind it.
	first := l.show("moyai", "MainPID")
	l.run(`submit each --detach ': {}; if [ $MOYAI_ATTEMPT = 1 ]; then sleep 600; fi' ::: 1`)
	l.until(countSleepers, "^1$")
	sleeper := l.run(`pgrep -xf 'sleep 600'`)
	l.run("kill -9 " + first)
	l.until("systemctl --user show -p NRestarts moyai; peer status", "^NRestarts=1$")
	l.run("test ! -e /proc/" + sleeper)
	l.run(whereTaskRuns, inTaskUnit)

	// Stopping signals the daemon alone, and leaves a task the time to save.
	l.addSubmitter()
	l.run(`submit each --home other --detach --checkpoint state ': {}
		if [ -e state ]; then cat state; else trap "sleep 1; echo saved >state; exit 0" TERM; sleep 601 & wait; fi' ::: 1`)
	l.until(`pgrep -xf 'sleep 601'`, ".")
	l.run("systemctl --user stop moyai; systemctl --user show -p Result -p ExecMainStatus moyai", "^Result=success$", "^ExecMainStatus=0$")
	l.until("systemctl --user show -p ActiveState moyai-tasks", "=inactive$")
	l.run(`! pgrep -x 'sleep|moyai-slot'`)
	l.run("systemctl --user start moyai; submit wait --home other last; submit logs --home other last; systemctl --user stop other", "^saved$")

	l.run("peer service uninstall")
	l.until("systemctl --user show -p ActiveState moyai-tasks", "=inactive$")
	l.run(`cd .config/systemd/user; find . -name 'moyai*.service' | wc -l`, "^0$")
	l.run(`! pgrep -x 'sleep|peer|moyai-slot'`)
}

func TestServiceOutlivesATaskKilledForMemory(t *testing.T) {
	t.Parallel()
	l := logIn(t)
	l.run("peer set max-memory=256M")
	l.install("")
	daemon := l.show("moyai", "MainPID")
	l.run(`! submit each --retries 1 --memory 32M ': {}; tail /dev/zero' ::: 1`, `used more than its memory limit of 32 MiB`)
	if l.has("memory") {
		// No measurement of a process shows this memory. The script would succeed if only the one process were killed.
		const unseen = `python3 -Sc "import os; f = os.memfd_create(str()); [os.write(f, bytes(1 << 20)) for _ in range(200)]"`
		l.run(`! submit each --retries 1 --memory 32M ': {}; touch $TMPDIR/left; `+unseen+` || true' ::: 1`, `memory limit of 32 MiB, and was killed by the kernel`)
		l.run(`submit each --retries 1 --memory 250M ': {}; ` + unseen + `' ::: 1`)
		// What it has written is no reason to kill a task.
		l.run(`submit each --retries 1 --memory 32M ': {}; head -c 200M /dev/zero >big; rm big' ::: 1`)
		const limit = `limit=$(($(cat ` + tasksCgroup + `/memory.max) >> 20)); echo $limit; `
		l.run(limit + `((limit > 256 && limit < 512))`)
		l.run(`peer set max-memory=1G; ` + limit + `((limit > 1024 && limit < 1300))`)
	}
	l.run(whereTaskRuns, inTaskUnit)
	if now := l.show("moyai", "MainPID"); now != daemon {
		t.Errorf("the daemon was process %s, and is now %s", daemon, now)
	}
	for _, unit := range []string{"moyai", "moyai-tasks"} {
		if policy := l.show(unit, "OOMPolicy"); policy != "continue" {
			t.Errorf("%s has OOMPolicy=%s", unit, policy)
		}
	}
}

func TestTasksStayInTheirCgroup(t *testing.T) {
	t.Parallel()
	l := logIn(t)
	// The user may do each of these, as the peer with no sandbox shows.
	const change = `submit each ': {}
		if echo 9 >` + tasksCgroup + `/cgroup.max.depth; then echo changed; else echo unchanged; fi
		if echo $$ >` + manager + `/moyai-tasks.service/main/cgroup.procs; then echo left; else echo stayed; fi' ::: 1`
	for sandbox, want := range map[string]string{"namespaces": "^unchanged\nstayed$", "landlock": "^unchanged\nstayed$", "none": "^changed\nleft$"} {
		l.install("MOYAI_TRUST_MEMBERS=1 MOYAI_SANDBOX=" + sandbox)
		l.run("("+change+") 2>/dev/null", want)
	}
}

func TestServiceOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	l := logIn(t)
	l.run(`cat >.config/systemd/user/moyai.service <<-END
		[Service]
		ExecStart="$HOME/bin/peer" run --home "$HOME/.local/share/moyai"
		Environment="PATH=$PATH" "MOYAI_LISTEN=$MOYAI_LISTEN" "MOYAI_WHEN=always"
		KillMode=mixed
		Restart=on-failure
		[Install]
		WantedBy=default.target
		END
		systemctl --user enable --now moyai`)
	l.until("peer status", `^cgroup +none: `)
	l.run(whereTaskRuns, `/app.slice/moyai.service$`)
	l.run("peer doctor", `^WARN +service .* is from an earlier release`, `again.*: peer service install`)

	l.install("MOYAI_KEEP_PRIORITY=1")
	l.run(whereTaskRuns, inTaskUnit)
	l.run("peer doctor >findings; ! grep 'earlier release' findings")
	l.run("systemctl --user show -p CPUWeight moyai-tasks", "=100$")
	if l.has("cpu") {
		l.run("cd "+tasksCgroup+"; echo $(cat ../cpu.idle ../cpu.weight cpu.idle cpu.weight)", "^0 100 0 100$")
	}
}

func TestOnlyADelegatedCgroupIsUsed(t *testing.T) {
	t.Parallel()
	l := logIn(t)
	// The first is like a terminal's: the user may write to it, but it is not the peer's to change.
	for delegate, want := range map[string]string{"no": `/by-hand.service$`, "yes": `/by-hand.service/tasks/\d+$`} {
		l.run(`systemd-run --user --unit by-hand -p Delegate=` + delegate + ` -E MOYAI_LISTEN -E MOYAI_WHEN peer run`)
		l.until("peer status", "^sandbox")
		l.run(whereTaskRuns, want)
		l.run("systemctl --user stop by-hand")
	}
}
