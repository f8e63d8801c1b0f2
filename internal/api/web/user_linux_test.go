package web

import (
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

func TestAnotherUserGetsInOnlyWithThisRunsKey(t *testing.T) {
	if os.Getuid() != 0 {
		skip.OutsideCI(t, "only root can act as another user")
	}
	_, s, _ := serving(t, 0)
	s = restarted(t, s)
	links, err := s.Open(server.Opening{})
	nodetest.Must(t, err)
	v := follow(t, links.Lasting)
	address, _ := url.Parse(v.base)
	_, lasting, _ := strings.Cut(v.key, "_")
	for _, host := range []string{"127.0.0.1", "::ffff:127.0.0.1"} {
		for _, c := range []struct {
			user      uint32
			key, want string
		}{{65534, v.key, "200 OK"}, {65534, "_" + lasting, errOtherUser.Error()}, {65534, follow(t, links.Once).key, errOtherUser.Error()}, {0, "_" + lasting, "200 OK"}} {
			ask := exec.Command("bash", "-c", `exec 3<>/dev/tcp/$0/$1; printf 'GET /api/self HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n' $2 >&3; cat <&3`,
				host, address.Port(), c.key)
			ask.Dir, ask.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user, Gid: c.user}}
			if answer, err := ask.CombinedOutput(); !strings.Contains(string(answer), c.want) {
				t.Errorf("user %d from %s with %s: %v, %s", c.user, host, c.key, err, answer)
			}
		}
	}
}
