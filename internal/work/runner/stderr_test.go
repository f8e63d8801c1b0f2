package runner

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStderrIsSavedWholeUpToItsLimit(t *testing.T) {
	const limit = 5 * heldStderr
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 2 * heldStderr, 2*heldStderr + 1, limit, limit + 1, 3 * limit} {
		data, path := make([]byte, size), filepath.Join(t.TempDir(), "stderr")
		for i := range data {
			data[i] = 'a' + byte(random.IntN(26))
		}
		stderr := Stderr{Create: func() (*os.File, int64, error) {
			file, err := os.Create(path)
			return file, limit, err
		}}
		for rest := data; len(rest) > 0; {
			n, _ := stderr.Write(rest[:min(len(rest), 1+random.IntN(3*heldStderr))])
			rest = rest[n:]
		}
		var got Result
		stderr.Finish(&got)
		equal(t, "the length", got.StderrBytes, int64(size))
		equal(t, "whether there is a file", got.StderrFile == path, size > 2*heldStderr)
		saved, want := string(got.Stderr), string(data)
		if got.StderrFile != "" {
			equal(t, "whether the result has the end", saved == want[size-MaxStderr:], true)
			saved = read(t, path)
		}
		if size > limit {
			start := strings.Index(saved, "\n")
			want = want[:start] + fmt.Sprintf(cutNotice, size-start-heldStderr) + want[size-heldStderr:]
		}
		equal(t, fmt.Sprint("whether ", size, " bytes are saved"), saved == want && len(saved) <= limit, true)
	}
}

func TestStderrOutlastsADiskError(t *testing.T) {
	stderr := Stderr{Create: func() (*os.File, int64, error) { return nil, 0, os.ErrPermission }}
	text := strings.Repeat("0123456789", heldStderr)
	_, err := stderr.Write([]byte(text))
	must(t, err)
	var got Result
	stderr.Finish(&got)
	equal(t, "the file", got.StderrFile, "")
	equal(t, "whether the result has the end", string(got.Stderr) == text[len(text)-MaxStderr:], true)
}
