package natlab_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/natlab"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

// The README's peers have the default settings, so they run only here.
func TestTheREADMEPoolsTwoMachines(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"ffmpeg", "bowtie2", "samtools", "bcftools"} {
		if _, err := exec.LookPath(program); err != nil {
			skip.OutsideCI(t, "%s is not installed", program)
		}
	}
	const data = "/usr/share/doc/bowtie2/examples"
	if _, err := os.Stat(data + "/reads/reads_1.fq.gz"); err != nil {
		skip.OutsideCI(t, "the files of Debian's bowtie2-examples are not installed")
	}
	readme, err := os.ReadFile("../../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	lab := natlab.New(t, natlab.Internet)
	office := lab.Router(natlab.Cone)
	people := map[string]*natlab.Peer{"alice": office.Behind().Stranger("alice"), "bob": office.Behind().Stranger("bob")}
	write(t, lab, "pipeline.yaml", regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(readme)[1])
	people["alice"].Run("bash", "-ec", `mkdir wav reads
		ffmpeg -f lavfi -i sine=d=0.1 wav/a.wav && cp wav/a.wav 'wav/b c.wav'
		gzip -dc $0/reference/lambda_virus.fa.gz > ref.fa
		for n in 1 2; do gzip -dc $0/reads/reads_$n.fq.gz | head -n 4000 | gzip > reads/$n.fq.gz; done`, data)

	token := ""
	for _, typed := range regexp.MustCompile(`(?m)^(\w+)\$ +([^#\n]*[^#\s])`).FindAllStringSubmatch(string(readme), -1) {
		who, line := people[typed[1]], strings.ReplaceAll(typed[2], "TOKEN", token)
		if daemon, background := strings.CutSuffix(line, "peer run &"); background {
			// Every task goes to bob, who has none of the programs.
			argv := []string{"bash", "-c", daemon + "MOYAI_SLOTS=0 exec peer run"}
			if who == people["bob"] {
				argv = append(testbin.Lacking(t), "bash", "-c", "if type ffmpeg; then exit 1; fi; "+daemon+"MOYAI_WHEN=always exec peer run")
			}
			who.StartWith("bash", append([]string{"-c", `exec "$0" "$@"`}, argv...)...)
		} else {
			token = strings.TrimSpace(who.Run("bash", "-c", line))
		}
	}
	if others := people["alice"].Status().Peers; others != 1 {
		t.Errorf("alice has %d other peers", others)
	}
	people["alice"].Run("bash", "-ec", `test -s mp3/a.mp3; test -s 'mp3/b c.mp3'; grep -qv '^#' calls.vcf; test ! -e bam`)
}
