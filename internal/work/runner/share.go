package runner

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// A program sizes its thread pools and its heap for the whole machine, unless it is told its share.

const openMPThreads = "OMP_NUM_THREADS"

var (
	// blasThreads override openMPThreads, which these libraries otherwise follow.
	blasThreads = []string{"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"}
	// otherThreads leaves out PYTHON_CPU_COUNT, with which the common Pool(cpu_count() - 1) would fail.
	otherThreads = []string{
		"VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "TF_NUM_INTRAOP_THREADS", "OPENCV_FOR_THREADS_NUM",
		"RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "GOMAXPROCS", "JULIA_CPU_THREADS", "DOTNET_PROCESSOR_COUNT",
	}
)

var machineMemory = sync.OnceValue(func() float64 {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return float64(machine.Total)
})

// shareEnv goes before the variables of the command, and of its software.
func (s *Slot) shareEnv(command Command) (env []string) {
	if command.CPUs <= 0 {
		return nil
	}
	names := append([]string{openMPThreads}, otherThreads...)
	sets := func(text string) bool { return strings.Contains(text, openMPThreads+"=") }
	if !sets(command.Script) && !slices.ContainsFunc(slices.Concat(s.env, command.Env, command.Argv), sets) {
		names = append(names, blasThreads...)
	}
	for _, name := range names {
		env = append(env, name+"="+strconv.Itoa(command.CPUs))
	}
	// Only a sandbox can keep a JVM from announcing its options.
	if s.runner.mode != sandbox.None {
		env = append(env, sandbox.JavaVariable+"="+sandbox.JavaOptions(s.javaOptions(command)...))
	}
	return env
}

// javaOptions all give way to those on a JVM's command line.
func (s *Slot) javaOptions(command Command) []string {
	options := []string{"-XX:ActiveProcessorCount=" + strconv.Itoa(command.CPUs)}
	if limit := float64(command.Limits.Memory); limit > 0 && limit < machineMemory() {
		// The rest is for the JVM itself. Unlike -Xmx, a percentage is no error beside a larger -Xms.
		heap := max(0.75*limit-(64<<20), limit/4)
		options = append(options, "-XX:MaxRAMPercentage="+strconv.FormatFloat(100*heap/machineMemory(), 'f', 4, 64))
	}
	if !s.layout.Private {
		// Java reads none of these from the environment.
		temp := lookupEnv(s.env, "TMPDIR")
		options = append(options, "-Djava.io.tmpdir="+temp, "-Duser.home="+temp, "-Duser.name="+sandbox.Account)
	}
	return options
}
