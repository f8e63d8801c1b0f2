package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// loadedJob is the media type of a job that a command has read already. It has
// what a job file cannot say, such as positions in that file and a million items.
const loadedJob = "application/cbor"

// A route's arguments are the fields of a struct. They travel in the body of a
// POST, and otherwise in the query. These three are the exceptions.
type (
	// Ref is the {id} in a path.
	Ref struct {
		ID string `json:"-"`
	}
	// Posted is a job in the body, which leaves the query to the other arguments.
	Posted struct {
		Job *jobs.Job `json:"-"`
	}
	// Raw is a body of any bytes.
	Raw struct {
		Data []byte `json:"-"`
	}
)

func (r *Ref) ref() *Ref          { return r }
func (p *Posted) posted() *Posted { return p }
func (r *Raw) raw() *Raw          { return r }

type (
	hasRef interface{ ref() *Ref }
	hasJob interface{ posted() *Posted }
	hasRaw interface{ raw() *Raw }
)

// fieldsOf gives the other arguments by name.
func fieldsOf(in any) map[string]reflect.Value {
	v, fields := reflect.ValueOf(in).Elem(), map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = v.FieldByIndex(field.Index)
		}
	}
	return fields
}

// Request makes the request that calls a route.
func (r Route[In, Out]) Request(in In) (_ *http.Request, err error) {
	path, query, body, mediaType := r.Path, url.Values{}, []byte(nil), "application/json"
	if has, ok := any(&in).(hasRef); ok {
		// Bare dots would be taken for steps in the path.
		path = strings.Replace(path, "{id}", strings.ReplaceAll(url.PathEscape(has.ref().ID), ".", "%2E"), 1)
	}
	fields := fieldsOf(&in)
	if has, ok := any(&in).(hasJob); ok {
		body, mediaType = wire.Marshal(has.posted().Job), loadedJob
	} else if has, ok := any(&in).(hasRaw); ok {
		body, mediaType = has.raw().Data, "application/octet-stream"
	} else if r.Method == http.MethodPost {
		if body, err = marshal(in); err != nil {
			return nil, err
		}
		clear(fields)
	}
	for name, field := range fields {
		if list, ok := field.Interface().([]string); ok {
			query[name] = list
		} else if !field.IsZero() {
			query.Set(name, fmt.Sprint(reflect.Indirect(field)))
		}
	}
	request, err := http.NewRequest(r.Method, "http://moyai"+path+"?"+query.Encode(), bytes.NewReader(body))
	if err == nil {
		request.Header.Set("Content-Type", mediaType)
	}
	return request, err
}

func readArguments(r *http.Request, in any) error {
	if has, ok := in.(hasRef); ok {
		has.ref().ID = r.PathValue("id")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query: %v", err)
	}
	fields := fieldsOf(in)
	for name, values := range query {
		if field, ok := fields[name]; !ok {
			return badRequest("unknown argument %q\n  %s", name, ifUpgraded)
		} else if !setField(field, values) {
			return badRequest("%s cannot be %q", name, strings.Join(values, " and "))
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, math.MaxInt32))
	if has, ok := in.(hasJob); ok && err == nil {
		has.posted().Job, err = readJob(body, r.Header.Get("Content-Type"))
		return err
	} else if has, ok := in.(hasRaw); ok {
		has.raw().Data = body
	} else if len(body) > 0 && err == nil {
		err = unmarshalStrictly(body, in)
	}
	if err != nil {
		return badRequest("the body: %v", err)
	}
	return nil
}

func setField(field reflect.Value, values []string) (ok bool) {
	var err error
	switch to := field.Addr().Interface().(type) {
	case *[]string:
		*to = values
		return true
	case **string:
		*to = &values[0]
	case *jobs.State:
		*to = jobs.State(values[0])
	case *string:
		*to = values[0]
	case *bool:
		*to, err = strconv.ParseBool(values[0])
	default:
		err = json.Unmarshal([]byte(values[0]), to)
	}
	return err == nil && len(values) == 1
}

func readJob(body []byte, mediaType string) (job *jobs.Job, err error) {
	parse := func(text []byte) error {
		if job, err = jobs.Parse("job", text, nil); err != nil || len(job.Steps) > 0 {
			return err
		}
		// An open job may start with no steps, and Parse reads no further then.
		var head struct {
			Name, Scorer string
			Priority     int
		}
		err = yaml.Unmarshal(text, &head)
		job.Name, job.Scorer, job.Priority = head.Name, head.Scorer, head.Priority
		return err
	}
	switch {
	case mediaType == loadedJob:
		// A key that is dropped could make the job run another program than was meant.
		if job, err = wire.Unmarshal[*jobs.Job](body); err != nil || job == nil || len(wire.Marshal(job)) < len(body) {
			return nil, badRequest("the daemon cannot read all of this job\n  %s", ifUpgraded)
		}
	case json.Valid(body):
		err = decode(body, &job, parse)
	default:
		err = parse(body)
	}
	return job, err
}
