package browsertest_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

type object = map[string]any

// session drives a browser through WebDriver BiDi.
type session struct {
	conn *websocket.Conn
	sent int
	// window is the browsing context.
	window string
	// complaints are what the console has shown, and requests the addresses that the page has asked for.
	complaints, requests []string
}

// With no name lookups, neither browser can reach its maker.
const firefoxSettings = `
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("fission.autostart", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

func startFirefox(t *testing.T) *session {
	profile := t.TempDir()
	nodetest.Write(t, filepath.Join(profile, "user.js"), firefoxSettings)
	return connect(t, object{}, find(t, "firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0")
}

func startChromium(t *testing.T) *session {
	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir()}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	options := object{"binary": find(t, "chromium", "chromium-browser", "google-chrome"), "args": args}
	return connect(t, object{"goog:chromeOptions": options}, find(t, "chromedriver"), "--port=0")
}

func find(t *testing.T, names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	skip.OutsideCI(t, "%s is not on the PATH", names[0])
	return ""
}

var listening = regexp.MustCompile(`(?:successfully on port |listening on ws://127.0.0.1:)(\d+)`)

// connect starts a program that says on which port it speaks BiDi.
func connect(t *testing.T, capabilities object, program string, args ...string) *session {
	output, input, err := os.Pipe()
	nodetest.Must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = input, input, append(desktest.Nowhere(), "HOME="+t.TempDir(), "PATH="+os.Getenv("PATH"))
	nodetest.Must(t, cmd.Start())
	input.Close()
	var reading sync.WaitGroup
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
		// The output ends with the last of the browser's processes, which write to its folders until then.
		_ = output.SetReadDeadline(time.Now().Add(10 * time.Second))
		reading.Wait()
		output.Close()
	})
	nodetest.Must(t, output.SetReadDeadline(time.Now().Add(nodetest.Patience)))
	var said string
	for lines := bufio.NewScanner(output); !listening.MatchString(said); said += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("%s did not start: %v\n%s", program, lines.Err(), said)
		}
	}
	nodetest.Must(t, output.SetReadDeadline(time.Time{}))
	reading.Go(func() { _, _ = io.Copy(io.Discard, output) })

	conn, response, err := (&websocket.Dialer{}).DialContext(nodetest.Context(t), "ws://127.0.0.1:"+listening.FindStringSubmatch(said)[1]+"/session", nil)
	nodetest.Must(t, err)
	response.Body.Close()
	s := &session{conn: conn}
	t.Cleanup(func() {
		_ = s.call("browser.close", object{}, nil) // it may go before it answers
		conn.Close()
	})
	var window struct{ Context string }
	nodetest.Must(t, s.call("session.new", object{"capabilities": object{"alwaysMatch": capabilities}}, nil))
	// In the first tab the address bar has the focus.
	nodetest.Must(t, s.call("browsingContext.create", object{"type": "tab"}, &window))
	s.window = window.Context
	nodetest.Must(t, s.call("session.subscribe", object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}, "contexts": []string{s.window}}, nil))
	nodetest.Must(t, s.call("script.addPreloadScript",
		object{"functionDeclaration": "() => addEventListener('securitypolicyviolation', e => console.error('broke ' + e.violatedDirective))"}, nil))
	return s
}

// call sends a command, and notes the events that come before its answer.
func (s *session) call(method string, params object, result any) error {
	s.sent++
	_ = s.conn.SetReadDeadline(time.Now().Add(nodetest.Patience)) // a closed connection fails below
	if err := s.conn.WriteJSON(object{"id": s.sent, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		var m struct {
			ID                     int
			Method, Error, Message string
			Result                 json.RawMessage
			Params                 struct {
				Text    string
				Request struct{ URL string }
			}
		}
		switch err := s.conn.ReadJSON(&m); {
		case err != nil:
			return fmt.Errorf("%s: %w", method, err)
		case m.Method == "log.entryAdded":
			s.complaints = append(s.complaints, m.Params.Text)
		case m.Method == "network.beforeRequestSent":
			s.requests = append(s.requests, m.Params.Request.URL)
		case m.Error != "":
			return fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		case m.ID == s.sent && result == nil:
			return nil
		case m.ID == s.sent:
			return json.Unmarshal(m.Result, result)
		}
	}
}
