package registry_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/node"
)

type keys = map[string]any

// caller speaks the frames of the local API, as a client in any language would.
type caller struct {
	*testing.T
	conn  net.Conn
	in    *bufio.Reader
	out   *bufio.Writer
	last  uint64
	heard map[uint64]*heard
}

// heard is what has come for one ID.
type heard struct {
	begun, ended, hasResult      bool
	stdout, stderr, result, note string
	server.Error
}

// dial opens a session of testdata/resident.py. It returns the answer if that is a refusal.
func dial(t *testing.T, n *node.Node, dir string, more keys) (*caller, string) {
	if _, err := os.Stat("/usr/bin/python3"); err != nil {
		skip.OutsideCI(t, "needs /usr/bin/python3")
	}
	program, err := os.ReadFile("testdata/resident.py")
	nodetest.Must(t, err)
	// The padding keeps the program from riding in each call.
	step := keys{"name": "python", "run": `exec /usr/bin/python3 -c "$PROGRAM"`, "env": keys{"PROGRAM": string(program), "PADDING": strings.Repeat("x", 5000)}}
	maps.Copy(step, more)
	body, err := json.Marshal(keys{"steps": []keys{step}})
	nodetest.Must(t, err)

	api := httptest.NewServer(server.Handler(n, nil, server.Owner))
	t.Cleanup(api.Close)
	request, err := http.NewRequest(http.MethodPost, api.URL+"/v1/calls?dir="+url.QueryEscape(dir), bytes.NewReader(body))
	nodetest.Must(t, err)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {server.CallsProtocol}}
	conn, err := net.Dial("tcp", api.Listener.Addr().String())
	nodetest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	nodetest.Must(t, conn.SetDeadline(time.Now().Add(nodetest.Patience)))
	nodetest.Must(t, request.Write(conn))
	c := &caller{T: t, conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn), heard: map[uint64]*heard{0: {}}}
	response, err := http.ReadResponse(c.in, request)
	nodetest.Must(t, err)
	defer response.Body.Close()
	refusal, err := io.ReadAll(response.Body)
	nodetest.Must(t, err)
	return c, string(refusal)
}

func open(t *testing.T, n *node.Node, more keys) *caller {
	t.Helper()
	c, refusal := dial(t, n, t.TempDir(), more)
	if refusal != "" {
		t.Fatal(refusal)
	}
	return c
}

func (c *caller) send(kind byte, id uint64) { wire.WriteFrame(c.out, kind, id, nil) }

func (c *caller) sendNew(kind byte, payload []byte) uint64 {
	c.last++
	c.heard[c.last] = &heard{}
	wire.WriteFrame(c.out, kind, c.last, payload)
	return c.last
}

func (c *caller) put(value string) uint64 { return c.sendNew('V', []byte(value)) }

func (c *caller) callWith(flags byte, code string, names ...uint64) uint64 {
	payload, _ := binary.Append(binary.LittleEndian.AppendUint32([]byte{flags}, uint32(len(names))), binary.LittleEndian, names)
	return c.sendNew('C', append(payload, code...))
}

func (c *caller) call(code string, names ...uint64) uint64 { return c.callWith(0, code, names...) }

// until reads frames until something holds for an ID.
func (c *caller) until(id uint64, holds func(*heard) bool) *heard {
	c.Helper()
	nodetest.Must(c.T, c.out.Flush())
	for !holds(c.heard[id]) {
		frame, err := wire.ReadFrame(c.in)
		if err != nil {
			c.Fatalf("waiting for %d, with %+v: %v; the session: %s", id, c.heard[id], err, c.heard[0].Message)
		}
		payload := make([]byte, frame.Size)
		_, err = io.ReadFull(c.in, payload)
		nodetest.Must(c.T, err)
		switch h := c.heard[frame.ID]; frame.Kind {
		case 'B':
			h.begun = true
		case 'O':
			h.stdout += string(payload)
		case 'E':
			h.stderr += string(payload)
		case 'R', 'S':
			h.result, h.hasResult = string(payload), true
		case 'D':
			if h.ended {
				c.Errorf("call %d has ended twice", frame.ID)
			}
			h.note, h.ended = string(payload), true
		case 'F':
			h.ended = true
			nodetest.Must(c.T, json.Unmarshal(payload, &h.Error))
		}
	}
	return c.heard[id]
}

func (c *caller) end(id uint64) *heard {
	c.Helper()
	return c.until(id, func(h *heard) bool { return h.ended })
}

func (c *caller) result(id uint64) string {
	c.Helper()
	h := c.end(id)
	if !h.hasResult && h.Code == "" {
		c.send('G', id)
		c.until(id, func(h *heard) bool { return h.hasResult || h.Code != "" })
	}
	if h.Code != "" {
		c.Fatalf("call %d: %s: %s", id, h.Code, h.Message)
	}
	return h.result
}

func (c *caller) gives(id uint64, want string) {
	c.Helper()
	if got := c.result(id); got != want {
		c.Errorf("call %d gives %.200q, want %.200q", id, got, want)
	}
}

func (c *caller) fails(id uint64, code string, texts ...string) {
	c.Helper()
	h := c.end(id)
	for _, text := range append(texts, "") {
		if h.Code != code || !strings.Contains(h.Message, text) {
			c.Errorf("call %d ends with %q: %q, want %q: %q", id, h.Code, h.Message, code, text)
		}
	}
}

func (c *caller) slots() uint64 {
	c.Helper()
	return binary.LittleEndian.Uint64([]byte(c.until(c.sendNew('S', nil), func(h *heard) bool { return h.hasResult }).result))
}

// running starts a call, and returns once it has printed.
func (c *caller) running(code string, names ...uint64) uint64 {
	c.Helper()
	id := c.call("print(os.environ['MOYAI_PEER'], end='', flush=True)\n"+code, names...)
	if h := c.until(id, func(h *heard) bool { return h.stdout != "" || h.ended }); h.ended || !h.begun {
		c.Fatalf("call %d: %+v, want it to have begun and not ended", id, h)
	}
	return id
}
