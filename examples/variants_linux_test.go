package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func TestVariantsOnAPeerThatLacksThePrograms(t *testing.T) {
	const data = "/usr/share/doc/bowtie2/examples"
	for _, program := range []string{"bowtie2", "bowtie2-build", "samtools", "bcftools"} {
		if _, err := exec.LookPath(program); err != nil {
			skip.OutsideCI(t, "%s is not installed", program)
		}
	}
	if _, err := os.Stat(data + "/reads/reads_1.fq.gz"); err != nil {
		skip.OutsideCI(t, "the files of Debian's bowtie2-examples are not installed")
	}
	pool := testbin.NewPool(t, true)
	if seen := pool.Run(`submit each --needs bash 'type -P {} || true' ::: bowtie2 bowtie2-align-s bowtie2-build-s perl samtools bcftools sort`); seen != "/usr/bin/sort\n" {
		t.Fatalf("the worker has %q", seen)
	}
	job := read("variants/job.yaml")
	if err := os.WriteFile(filepath.Join(pool.Dir, "job.yaml"), []byte(job), 0o644); err != nil {
		t.Fatal(err)
	}
	var stdout string
	for _, typed := range regexp.MustCompile(`(?m)^#   (.*)`).FindAllStringSubmatch(job, -1)[1:] { // the first installs
		stdout = pool.Run(strings.TrimSuffix(typed[1], " --local 3"))
	}

	header := regexp.MustCompile(`(?m)^#.*\n`)
	want := header.ReplaceAllString(pool.Run(`
		bowtie2-build -q ref.fa ref >&2
		for n in 1 2; do
			bowtie2 --quiet --rg-id $n --rg SM:lambda -x ref -U reads/reads_$n.fq.gz | samtools sort -o $n.bam
		done
		bcftools mpileup -q 20 -f ref.fa 1.bam 2.bam | bcftools call --ploidy 1 -mv`), "")
	if got := header.ReplaceAllString(read(pool.Dir, "results/calls.vcf"), ""); got != want || want == "" {
		t.Errorf("the calls are\n%s\nand by hand\n%s", got, want)
	}
	if count := fmt.Sprintln(strings.Count(want, "\n"), "variants"); stdout != count {
		t.Errorf("printed %q, want %q", stdout, count)
	}
}
