package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func TestSnakemakeGivesTheFilesOfALocalRun(t *testing.T) {
	for _, program := range []string{"snakemake", "bowtie2", "samtools", "bcftools"} {
		if _, err := exec.LookPath(program); err != nil {
			skip.OutsideCI(t, "%s is not installed", program)
		}
	}
	if _, err := os.Stat("/usr/share/doc/bowtie2/examples/reads/reads_1.fq.gz"); err != nil {
		skip.OutsideCI(t, "the files of Debian's bowtie2-examples are not installed")
	}
	pool := testbin.NewPool(t, false)
	if err := os.CopyFS(pool.Dir, os.DirFS("snakemake")); err != nil {
		t.Fatal(err)
	}
	for _, typed := range regexp.MustCompile(`(?m)^#   (.*)`).FindAllStringSubmatch(read("snakemake/Snakefile"), -1)[1:] { // the first installs
		pool.Run(typed[1])
	}
	if steps := pool.Run(`submit status last --json`); !regexp.MustCompile(`(?s)"index".*"align".*"call".*"kinds"`).MatchString(steps) {
		t.Errorf("not all rules ran on the pool:\n%s", steps)
	}
	pool.Run(`mkdir ../local; cp -r Snakefile config.yaml scripts ref.fa reads ../local; (cd ../local; snakemake --cores 2)
		diff -r -x .snakemake -x index.log . ../local`)
	if kinds := read(filepath.Join(pool.Dir, "results"), "kinds.tsv"); !regexp.MustCompile(`^indel\t\d+\nsnp\t\d+\n$`).MatchString(kinds) {
		t.Errorf("the counts are %q", kinds)
	}
}
