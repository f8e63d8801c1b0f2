package testbin

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
)

// FoldingDir returns an empty folder on a file system that ignores case: NTFS, through ntfs-3g.
// It lists names in lower case, and every mode is 0777. Only root can mount it, so for others the
// test skips.
func FoldingDir(t testing.TB) string {
	t.Helper()
	top := t.TempDir()
	image, dir := filepath.Join(top, "image"), filepath.Join(top, "mounted")
	for _, argv := range [][]string{
		{"mkdir", dir},
		{"truncate", "--size", "256M", image},
		{"mkntfs", "--force", "--quick", image},
		{"lowntfs-3g", "-o", "ignore_case", image, dir},
	} {
		if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			skip.OutsideCI(t, "%s: %v\n%s", argv[0], err, output)
		}
	}
	t.Cleanup(func() {
		if output, err := exec.Command("umount", "--lazy", dir).CombinedOutput(); err != nil {
			t.Errorf("umount: %v\n%s", err, output)
		}
	})
	return dir
}
