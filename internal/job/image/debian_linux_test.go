package image

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

// The root comes from `mmdebstrap --variant=essential --include=bc`, which .ci/run runs.
func TestDebianRunsThroughDaemons(t *testing.T) {
	root, err := os.ReadFile(os.Getenv("MOYAI_TEST_DEBIAN"))
	if err != nil {
		skip.OutsideCI(t, "MOYAI_TEST_DEBIAN names no tar of a Debian root: %v", err)
	}
	// The upper layer writes through the link that /bin is.
	upper := tarOf("bin/note=upper etc/.wh.debian_version")
	made := must(mutate.AppendLayers(imageOf(), static.NewLayer(root, types.DockerUncompressedLayer), static.NewLayer(upper, types.DockerUncompressedLayer)))
	h := newHub(t)
	check(t, remote.Write(must(name.NewTag(h.host+"/debian:1")), made, account))
	login := base64.StdEncoding.EncodeToString([]byte("ada:secret"))

	for _, test := range []struct {
		about, image, digest string
		ordinary             bool
	}{
		{"from an archive, as root", "debian.tar", must(made.ConfigName()).String(), false},
		{"from a registry, as an ordinary user", h.host + "/debian:1", must(made.Digest()).String(), true},
	} {
		t.Run(test.about, func(t *testing.T) {
			pool := testbin.NewPool(t, test.ordinary)
			check(t, os.WriteFile(filepath.Join(pool.Dir, "debian.tar"), saved(made), 0o644))
			check(t, os.WriteFile(filepath.Join(pool.Dir, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, h.host, login), 0o644))
			// The worker has neither bc nor perl, awk is a chain of absolute links, and only submit has the login.
			got := pool.Run(`echo 'scale=20; 4*a(1)' > pi.bc
				DOCKER_CONFIG=. submit each --image "$0" '
					bc -l < {} | awk 1
					perl -MPOSIX -le "print floor(2.5)"
					dpkg-query -W bc | cut -f1
					echo $TOOL $(cat /usr/bin/note)
					test ! -e /etc/debian_version && id -un > /dev/null' ::: pi.bc 2> said || { cat said; exit 1; }
				grep '^the image' said`, test.image)
			if want := fmt.Sprintf("3.14159265358979323844\n2\nbc\n7 upper\nthe image %s is %s\n", test.image, test.digest); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
			if kept := pool.Run(`grep -rlsF -D skip "$0" "$1" || true`, login, pool.Homes); kept != "" {
				t.Errorf("the login is kept in %s", kept)
			}
		})
	}
}
