package advice

import (
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

func before(t *testing.T, script string) string {
	return strings.Join(Before(&jobs.Job{Dir: t.TempDir(), Steps: []jobs.Step{{Name: "each", Run: script, Each: &jobs.Each{}}}}), "\n")
}

func TestOnlyVariablesThatTasksLackAreNamed(t *testing.T) {
	t.Setenv("Q", "hidden")
	for script, named := range map[string]bool{
		`echo $Q`: true, `echo "${Q:-1}" {}`: true, `echo $((Q * 2))`: true, `Q=${Q:-1}; echo $Q`: true, `printenv Q`: true,
		`bash -c 'echo $Q'`: true, `python3 -c 'import os; os.environ["Q"]'`: true, `awk 'BEGIN {print ENVIRON["Q"]}'`: true,
		"cat <<E\n$Q\nE": true, `echo > $Q`: true, `for ((i = 0; i < Q; i++)); do :; done`: true,
		`Q=1; echo $Q`: false, `export Q=1; echo $Q`: false, `for Q in a; do echo $Q; done`: false, `read -r Q; echo $Q`: false,
		`echo '$Q' \$Q Q # $Q`: false, `echo $QQ $1 $PATH $HOME`: false, `env Q=1 sh -c 'echo $Q'`: false, `((Q = 1)); echo $Q`: false,
	} {
		if got := before(t, script); strings.HasSuffix(got, "--env Q") != named || !named && got != "" || strings.Contains(got, "hidden") {
			t.Errorf("%s gives %q", script, got)
		}
	}
}

func TestLocaleIsNamedOnlyWhereItMatters(t *testing.T) {
	for _, name := range []string{"LC_ALL", "LC_COLLATE", "LC_NUMERIC", "LC_TIME"} {
		t.Setenv(name, "")
	}
	for script, locales := range map[string]string{
		`sort {}`: "en de", `cut -f1 {} | sort -u`: "en de", `sort -n {}`: "de", `sort -k2,2n {}`: "de", `sort -k 2,2n {}`: "de",
		`printf "%.2f\n" {}`: "de", `seq 0 0.5 {}`: "de", `date`: "en de", `date +%B`: "de",
		`seq 5`: "", `date +%F`: "", `printf '%s\n' {}`: "", `gzip {}`: "", `echo sort`: "", `LC_ALL=C sort {}`: "",
	} {
		for _, locale := range []string{"", "C", "C.UTF-8", "en_US.UTF-8", "de_DE.UTF-8"} {
			t.Setenv("LANG", locale)
			want := len(locale) > 7 && strings.Contains(locales, locale[:2])
			if got := before(t, script); strings.Contains(got, "--env LANG") != want {
				t.Errorf("%s in %q gives %q", script, locale, got)
			}
		}
	}
}
