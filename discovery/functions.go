package discovery

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	functionsProtocol = "/moyai/functions/1"

	maxOffers       = 256
	maxFunctionName = 256
	maxInterface    = 64 << 10
	// maxSurvey bounds the distinct interfaces that one listing holds, in bytes.
	maxSurvey = 64 << 20

	// anyFunction is the name under which every provider appears as well.
	anyFunction = ""

	surveyTimeout = 3 * time.Second
	// stragglerWait is how long an answer is held back for slower sources.
	stragglerWait = 500 * time.Millisecond
)

// Function is one interface under a name, and the peers that say that they
// offer it. Peers that disagree about a name yield several.
type Function struct {
	Name      string
	Interface []byte
	Providers []peer.ID
}

// directory is a set of names that peers answer for.
type directory struct {
	protocol protocol.ID
	key      func(name string) key
	// answers are this peer's own.
	answers func(name string) []functionAnswer
}

func (d *Discovery) functions() directory {
	return directory{functionsProtocol, functionKey, d.offered}
}

type functionQuery struct {
	Name string `cbor:"1,keyasint"`
}

// functionAnswer is one frame of the reply; the stream's end is the last.
type functionAnswer struct {
	Name      string `cbor:"1,keyasint"`
	Interface []byte `cbor:"2,keyasint"`
}

func (a functionAnswer) validate() error {
	if a.Name == "" || len(a.Name) > maxFunctionName {
		return fmt.Errorf("a function's name has %d bytes: give it 1 to %d", len(a.Name), maxFunctionName)
	}
	if len(a.Interface) > maxInterface {
		return fmt.Errorf("the interface of function %q has %d bytes, and the limit is %d", a.Name, len(a.Interface), maxInterface)
	}
	return nil
}

// Offer advertises a function and serves its interface, in place of any
// earlier one of that name. It does not wait for the DHT.
func (d *Discovery) Offer(name string, iface []byte) error {
	if err := (functionAnswer{name, iface}).validate(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, replaces := d.offers[name]; !replaces && len(d.offers) >= maxOffers {
		return fmt.Errorf("cannot offer %q: a peer offers at most %d functions", name, maxOffers)
	}
	if len(d.offers) == 0 {
		d.adverts.add(functionKey(anyFunction))
	}
	d.offers[name] = slices.Clone(iface)
	d.adverts.add(functionKey(name))
	return nil
}

// Unoffer undoes [Discovery.Offer]. The DHT may still lead here, but the peer no longer answers for the name.
func (d *Discovery) Unoffer(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.offers, name)
}

func (d *Discovery) offered(name string) []functionAnswer {
	d.mu.RLock()
	defer d.mu.RUnlock()
	var answers []functionAnswer
	for offer, iface := range d.offers {
		if name == anyFunction || name == offer {
			answers = append(answers, functionAnswer{offer, slices.Clone(iface)})
		}
	}
	return answers
}

func (dir directory) serve(stream network.Stream) {
	defer stream.Close()
	_ = stream.SetDeadline(time.Now().Add(searchTimeout))
	query, err := wire.Read[functionQuery](bufio.NewReader(stream), 2*maxFunctionName)
	if err == nil {
		var frames []byte
		for _, answer := range dir.answers(query.Name) {
			frames = wire.Append(frames, answer)
		}
		_, err = stream.Write(frames)
	}
	if err != nil {
		stream.Reset()
	}
}

func (d *Discovery) ask(ctx context.Context, dir directory, id peer.ID, name string) ([]functionAnswer, error) {
	stream, err := d.host.NewStream(ctx, id, dir.protocol)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Reset() })()
	if err := wire.Write(stream, functionQuery{name}); err != nil {
		return nil, err
	}
	var answers []functionAnswer
	for reader := bufio.NewReader(stream); len(answers) <= maxOffers; {
		answer, err := wire.Read[functionAnswer](reader, maxInterface+2*maxFunctionName)
		if errors.Is(err, io.EOF) {
			return answers, nil
		} else if err = cmp.Or(err, answer.validate()); err != nil {
			return nil, err
		}
		if name != anyFunction && answer.Name != name {
			return nil, fmt.Errorf("asked for %q, and got %q", name, answer.Name)
		}
		answers = append(answers, answer)
	}
	return nil, fmt.Errorf("more than %d functions", maxOffers)
}

// Functions lists what the network offers, by name and then by falling number
// of providers. Every provider has just confirmed its offer. It takes 3 s at most.
func (d *Discovery) Functions(ctx context.Context) ([]Function, error) {
	return d.survey(ctx, d.functions(), anyFunction)
}

// Lookup is [Discovery.Functions] for one name. It does not wait for the DHT
// if a connected peer offers the function.
func (d *Discovery) Lookup(ctx context.Context, name string) ([]Function, error) {
	if err := (functionAnswer{Name: name}).validate(); err != nil {
		return nil, err
	}
	return d.survey(ctx, d.functions(), name)
}

// survey asks the connected members, and the providers that the DHT names.
func (d *Discovery) survey(caller context.Context, dir directory, name string) ([]Function, error) {
	ctx, cancel := context.WithTimeout(caller, surveyTimeout)
	defer cancel()
	found := tally{byName: map[string][]Function{}}
	found.add(d.host.ID(), dir.answers(name))
	endSoon := sync.OnceFunc(func() { time.AfterFunc(stragglerWait, cancel) })
	question := func(id peer.ID) {
		answers, err := d.ask(ctx, dir, id, name)
		if err != nil {
			d.log.Debug("no answer", "protocol", dir.protocol, "peer", id, "error", err)
		}
		if found.add(id, answers) && name != anyFunction {
			endSoon()
		}
	}

	connected := d.config.Connected()
	var distant sync.WaitGroup
	distant.Go(func() {
		visits := newVisits(question)
		defer visits.wait()
		d.search(ctx, dir.key(name), func(id peer.ID) {
			if !slices.Contains(connected, id) {
				visits.start(id)
			}
		})
	})
	near := newVisits(question)
	for _, id := range connected {
		near.start(id)
	}
	near.wait()
	if answered := len(found.sorted()) > 0; answered && name != anyFunction {
		cancel()
	} else if answered {
		endSoon()
	}
	distant.Wait()
	return found.sorted(), caller.Err()
}

// tally groups answers by interface.
type tally struct {
	mu     sync.Mutex
	byName map[string][]Function
	size   int
}

// add reports whether anything has been found so far.
func (t *tally) add(provider peer.ID, answers []functionAnswer) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, answer := range answers {
		variants := t.byName[answer.Name]
		i := slices.IndexFunc(variants, func(f Function) bool { return bytes.Equal(f.Interface, answer.Interface) })
		if i >= 0 && !slices.Contains(variants[i].Providers, provider) {
			variants[i].Providers = append(variants[i].Providers, provider)
		} else if i < 0 && t.size < maxSurvey {
			t.size += len(answer.Interface)
			t.byName[answer.Name] = append(variants, Function{answer.Name, answer.Interface, []peer.ID{provider}})
		}
	}
	return len(t.byName) > 0
}

func (t *tally) sorted() []Function {
	t.mu.Lock()
	defer t.mu.Unlock()
	functions := slices.Concat(slices.Collect(maps.Values(t.byName))...)
	for _, function := range functions {
		slices.Sort(function.Providers)
	}
	slices.SortFunc(functions, func(a, b Function) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(len(b.Providers), len(a.Providers)), bytes.Compare(a.Interface, b.Interface))
	})
	return functions
}
