//go:build unix

package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
)

// caller uses the API with nothing but HTTP, and holds each answer to the OpenAPI file.
type caller struct {
	*testing.T
	endpoint server.Endpoint
	schemas  *jsonschema.Compiler
	patterns *http.ServeMux
	unused   map[string]server.Described
}

func newCaller(t *testing.T) *caller {
	home := t.TempDir()
	daemon(t, home)
	c := &caller{T: t, schemas: jsonschema.NewCompiler(), patterns: http.NewServeMux(), unused: server.Routes()}
	text, err := os.ReadFile(filepath.Join(home, "control", "api.json"))
	check(t, err)
	check(t, json.Unmarshal(text, &c.endpoint))
	check(t, c.schemas.AddResource("api.json", readOpenAPI(t).root))
	for pattern := range c.unused {
		c.patterns.Handle(pattern, http.NotFoundHandler())
	}
	return c
}

// call wants a status, and an answer that has each of the texts.
func (c *caller) call(want int, call, body string, has ...string) string {
	c.Helper()
	status, answer := send(c.T, c.endpoint, call, body)
	if status != want {
		c.Fatalf("%s: status %d, want %d: %s", call, status, want, answer)
	}
	for _, text := range has {
		if !strings.Contains(answer, text) {
			c.Errorf("%s: the answer lacks %s: %s", call, text, answer)
		}
	}
	method, target, _ := strings.Cut(call, " ")
	request, err := http.NewRequest(method, target, nil)
	check(c.T, err)
	_, pattern := c.patterns.Handler(request)
	place := "components/schemas/Error"
	if status == http.StatusOK {
		escape := strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace
		place = fmt.Sprintf("paths/%s/%s/responses/200/content/%s/schema",
			escape(strings.Fields(pattern)[1]), strings.ToLower(method), escape(mediaType(server.Routes()[pattern])))
		delete(c.unused, pattern)
	}
	schema, err := c.schemas.Compile("api.json#/" + place)
	check(c.T, err)
	for line := range strings.Lines(answer) {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(line))
		check(c.T, err)
		if err := schema.Validate(value); err != nil {
			c.Errorf("%s: %s: %v", call, line, err)
		}
	}
	return answer
}

func (c *caller) ok(call, body string, has ...string) string {
	c.Helper()
	return c.call(http.StatusOK, call, body, has...)
}

// valueOf finds the first text with a key, or else gives "".
func valueOf(key, answer string) string {
	_, rest, _ := strings.Cut(answer, `"`+key+`":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

func TestEveryRouteAnswersAsDescribed(t *testing.T) {
	c, dir := newCaller(t), t.TempDir()
	in := "?dir=" + url.QueryEscape(dir)
	nodetest.Write(t, filepath.Join(dir, "in.txt"), "hello\n")

	c.ok("POST /v1/plan"+in, "steps: [{run: cat in.txt, in: [in.txt]}]", `"inputs":["in.txt"]`)
	c.call(http.StatusBadRequest, "POST /v1/calls"+in, "steps: [{run: cat}]", server.CallsProtocol)
	delete(c.unused, "POST /v1/calls") // package registry tests its frames
	c.ok("GET /v1/packings", "", "[]")
	job := "/v1/jobs/" + valueOf("id", c.ok("POST /v1/jobs"+in+"&open=true&priority=4", `{"name": "mine", "steps": []}`, `"name":"mine"`, `"priority":4`))
	c.ok("POST "+job+"/steps", `{"steps": [{"run": "tr a-z A-Z < in.txt > mid", "in": ["in.txt"], "out": ["mid"]}]}`)
	c.call(http.StatusBadRequest, "POST "+job+"/steps", `{"steps": [{"run": "true", "in": ["absent"]}]}`, `"code":"mistake"`)
	c.ok("POST "+job+"/steps", `{"steps": [{"run": "tee out < mid", "in": ["mid"], "out": ["out"]}]}`)
	c.ok("POST "+job+"/steps", `{"steps": [{"name": "bad", "run": "echo oops >&2; false", "retries": 1}]}`)
	c.ok("POST "+job+"/errands"+in+"&item=x", `{"steps": [{"name": "errand", "run": ["cp", "in.txt", "{} copy"], "in": ["in.txt"]}]}`, `"wrote":["{} copy"]`)
	c.call(http.StatusBadRequest, "POST "+job+"/errands"+in, `{"steps": [{"run": "true"}]}`, "list of arguments")
	c.ok("GET "+job, "", `"open":true`)
	c.ok("GET "+job+"/why", "")
	c.ok("POST "+job+"/hold", "", `"held":true`)
	c.call(http.StatusBadRequest, "POST "+job+"/priority", "{}", "priority is missing")
	c.ok("POST "+job+"/priority", `{"priority": -2}`, `"priority":-2`)
	c.ok("POST "+job+"/release", "")
	c.ok("POST "+job+"/finish", "")
	c.call(http.StatusBadRequest, "POST "+job+"/steps", `{"steps": [{"run": "true"}]}`, "is not open")
	c.ok("POST "+job+"/wait", "", `{"stdout":"SEVMTE8K"}`, `"code":"task_failed"`)
	if out, err := os.ReadFile(filepath.Join(dir, "out")); string(out) != "HELLO\n" {
		t.Errorf("the result is %q: %v", out, err)
	}
	c.ok("GET "+job+"/events?live=true", "", `{"live":`, `{"end":`)
	c.ok("GET "+job+"/tasks?state=failed", "", `"stderr":"oops\n"`, `"earlier_attempts":[{`)
	c.ok("GET "+job+"/files", "", `{"path":"out","fate":"result"}`)
	c.ok("GET "+job+"/output?step=bad", "", `{"stderr":"b29wcwo="}`)
	c.ok("POST "+job+"/debug", fmt.Sprintf(`{"dir": %q}`, t.TempDir()), "echo oops")
	c.ok("POST "+job+"/cancel", "")
	c.ok("GET /v1/jobs", "", `"state":"failed"`)

	c.call(http.StatusConflict, "POST "+job+"/stdin", "text", "is not attached")
	c.call(http.StatusBadRequest, "POST /v1/jobs"+in+"&attach=true", "steps: [{each: 1..2, run: cat}]", "runs one command")
	job = "/v1/jobs/" + valueOf("id", c.ok("POST /v1/jobs"+in+"&attach=true", "steps: [{run: tr a-z A-Z}]"))
	c.ok("POST "+job+"/stdin", "hello\n", `"open":true`)
	c.call(http.StatusBadRequest, "POST "+job+"/close", `{"pipe": "all"}`, "stdin, stdout or stderr")
	c.ok("POST "+job+"/close", `{"pipe": "stdin"}`)
	c.ok("POST "+job+"/stdin", "more", `"open":false`)
	c.ok("POST "+job+"/wait", `{"live": true}`, `"data":"SEVMTE8K"`, `"stdin_bytes":6`)
	c.call(http.StatusConflict, "POST "+job+"/wait", `{"live": true}`, "another client")
	c.call(http.StatusBadRequest, "POST "+job+"/signal", `{"signal": "STOP"}`, "is one of")
	c.ok("POST "+job+"/signal", `{"signal": "TERM"}`, `"sent":false`)

	file := "/v1/files/" + valueOf("cid", c.ok("POST /v1/files", fmt.Sprintf(`{"path": "%s/in.txt"}`, dir)))
	c.ok("POST "+file+"/get", fmt.Sprintf(`{"path": "%s/copy.txt"}`, dir))
	c.ok("DELETE "+file, "")

	for _, call := range []string{"GET /v1/peer/ready", "GET /v1/peer/log?limit=5", "GET /v1/peer/doctor", "GET /v1/peers", "GET /v1/functions",
		"POST /v1/peer/pause", "POST /v1/peer/drain", "GET /v1/peer/drain", "GET /v1/peer/settings", "GET /v1/peer",
		"POST /v1/peer/resume", "POST /v1/peer/clean", "POST /v1/peer/page"} {
		c.ok(call, "")
	}
	c.ok("GET /v1/pool?fresh=true", "", `"peers":[{`)
	c.ok("POST /v1/peer/withdraw", fmt.Sprintf(`{"invite": %q}`, valueOf("token", c.ok("POST /v1/peer/invite", `{"seconds": 600}`))))
	c.ok("GET /v1/peer/invites", "")
	other := newCaller(t)
	other.unused = c.unused
	other.ok("POST /v1/peer/leave", "")
	other.ok("POST /v1/peer/join", fmt.Sprintf(`{"token": %q}`, valueOf("token", c.ok("POST /v1/peer/invite", `{"seconds": 600}`))))
	theirs := valueOf("id", other.ok("POST /v1/jobs"+in+"&open=true", `{"steps": []}`))
	c.ok("POST /v1/pool/jobs/"+theirs+"/cancel", "", `"told":true`)
	c.ok("POST /v1/peer/revoke", fmt.Sprintf(`{"name": %q}`, valueOf("id", other.ok("GET /v1/peer", ""))))
	c.ok("POST /v1/peer/settings", `{"set": ["slots=3", "name=new"]}`, `"source":"file","stored":["3"],"pending":false,"live":true,"number":3`, `"stored":["new"],"pending":true`)
	c.ok("POST /v1/peer/stop", "")
	for pattern := range c.unused {
		t.Errorf("this test does not call %s", pattern)
	}
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	c, in := newCaller(t), "?dir="+url.QueryEscape(t.TempDir())
	c.call(http.StatusNotFound, "GET /v1/nothing", "", "unknown_route", "restart it")
	c.call(http.StatusNotFound, "GET /v1/jobs/last", "", "unknown_job")
	c.ok("POST /v1/jobs"+in, "steps: [{run: 'true'}]")
	for _, bad := range [][3]string{
		{"POST /v1/jobs?dir=here", "steps: [{run: 'true'}]", "absolute"},
		{"POST /v1/jobs" + in, "steps: [{rnu: 'true'}]", `"line":1`},
		{"POST /v1/jobs" + in, "", "no steps"},
		{"POST /v1/jobs" + in + "&open=perhaps", "steps: []", "open cannot be"},
		{"POST /v1/jobs" + in + "&opne=true", "steps: []", "opne"},
		{"POST /v1/peer/settings", `{"set": ["slots=many"]}`, "whole number"},
		{"POST /v1/peer/pause", `{"minutes": 1}`, "minutes"},
		{"POST /v1/peer/pause", `{"seconds": -1}`, "seconds"},
		{"GET /v1/jobs/last/tasks?state=fine", "", "not a state"},
		{"GET /v1/jobs/last/tasks?cursor=x", "", "not a cursor"},
		{"GET /v1/jobs/last/events?cursor=x.y", "", "not a cursor"},
		{"GET /v1/jobs/last/output?step=absent", "", "absent"},
		{"DELETE /v1/files/x", "", "not a CID"},
	} {
		c.call(http.StatusBadRequest, bad[0], bad[1], bad[2])
	}
}

func TestBytesThatAreNotUTF8Survive(t *testing.T) {
	c := newCaller(t)
	// A stray byte, a pair whose second half looks like one, a rune that stands in for one, and a backslash.
	c.ok("POST /v1/jobs?keep_order=true&dir="+url.QueryEscape(t.TempDir()),
		`{"steps": [{"each": ["caf\udce9", "\ud83d\udc80", "\udbff\udfe9", "\\udce9"], "run": "printf %s {} | tee /dev/stderr"}]}`)
	c.ok("POST /v1/jobs/last/wait", "", `"item":"caf\udce9"`, `"stderr":"caf\udce9"`, `"item":"💀"`, `"item":"\udcf4\udc8f\udcbf\udca9"`, `"item":"\\udce9"`)
	c.ok("GET /v1/jobs/last/output?item=caf%E9", "", `{"stdout":"Y2Fm6Q=="}`)
}

func TestPagesAndCursorsGiveEachTaskOnce(t *testing.T) {
	const count = 600
	c := newCaller(t)
	// All but the first are skipped, which is quick.
	c.ok("POST /v1/jobs?dir="+url.QueryEscape(t.TempDir()),
		fmt.Sprintf("steps: [{run: 'false', out: [x], retries: 0}, {each: 2..%d, run: 'true', in: [x]}]", count))
	c.ok("POST /v1/jobs/last/wait", "")
	seen, pages := map[string]bool{}, 0
	for cursor := ""; pages == 0 || cursor != "" && pages < count; pages++ {
		page := c.ok("GET /v1/jobs/last/tasks?cursor="+cursor, "")
		for _, task := range strings.Split(page, `{"step":`)[1:] {
			if item := valueOf("item", task); seen[item] {
				t.Errorf("item %q comes twice", item)
			} else {
				seen[item] = true
			}
		}
		cursor = valueOf("next", page)
	}
	if len(seen) != count || pages < 2 {
		t.Errorf("%d tasks on %d pages", len(seen), pages)
	}
	events := c.ok("GET /v1/jobs/last/events", "")
	before, _, found := strings.Cut(events, `{"cursor":`)
	after := c.ok("GET /v1/jobs/last/events?cursor="+valueOf("cursor", events), "")
	if told := strings.Count(before+after, `{"task":`); !found || told != count {
		t.Errorf("%d tasks were told before and after a cursor", told)
	}
}
