package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/objects"
)

var (
	// ErrNoObject means that no object has a given name, or that it was removed.
	ErrNoObject = objects.ErrNotFound
	// ErrObjectExists means that an object has a given name already.
	ErrObjectExists = objects.ErrExists
	// ErrObjectLost means that an object's home has crashed or is out of reach.
	// A call that fails with it has run once or not at all.
	ErrObjectLost = objects.ErrLost
)

// MethodError is the error that a method returned, or its panic.
type MethodError struct {
	// Method is the type's name, a dot and the method's. Peer is the name of the peer that ran it.
	Method, Peer string
	Message      string
	// Stack is empty unless the method panicked.
	Stack string
}

func (e *MethodError) Error() string {
	return fmt.Sprintf("%s failed on %s: %s", e.Method, e.Peer, e.Message)
}

// ObjectType describes remote objects whose state is a T. It belongs to no
// node, so it is usually a package's variable, as its methods are. The state
// moves as JSON.
type ObjectType[T any] struct{ class objects.Class[T] }

// NewObjectType gives T the name by which all peers know it.
func NewObjectType[T any](name string) *ObjectType[T] {
	return &ObjectType[T]{objects.Class[T]{Name: name}}
}

// Host lets objects of the type move to a node. Their methods then run in this
// process, outside any sandbox, for every member that may submit jobs. It
// refuses a T with unexported fields that a move would lose.
func (t *ObjectType[T]) Host(n *Node) error { return t.class.Host(n.objects) }

// Publish makes a value an object whose first home is n, which hosts the type
// from then on. The caller must not touch the value again. With an empty name,
// only references lead to the object.
func (t *ObjectType[T]) Publish(ctx context.Context, n *Node, name string, value *T) (Ref[T], error) {
	ref, err := t.class.Publish(ctx, n.objects, name, value)
	return Ref[T]{ref}, err
}

// Lookup finds an object by name, among the connected members and in the DHT.
func (t *ObjectType[T]) Lookup(ctx context.Context, n *Node, name string) (Ref[T], error) {
	ref, err := n.objects.Lookup(ctx, name)
	if err == nil && ref.Type != t.class.Name {
		return Ref[T]{}, fmt.Errorf("the object %q has the type %q, and not %q", name, ref.Type, t.class.Name)
	}
	return Ref[T]{ref}, err
}

// Method is a method that takes an A and returns an R, both of which travel as JSON.
type Method[T, A, R any] struct{ name string }

// NewMethod adds a method to a type. A method expression such as (*Counter).Add
// fits run. An object runs one call at a time, so its state needs no lock.
func NewMethod[T, A, R any](t *ObjectType[T], name string, run func(*T, context.Context, A) (R, error)) Method[T, A, R] {
	return Method[T, A, R]{objects.Define(&t.class, name, run)}
}

// Call runs the method on an object, wherever that is, and waits for the result.
func (m Method[T, A, R]) Call(ctx context.Context, n *Node, object Ref[T], arg A) (result R, err error) {
	if err := objects.MayWait(ctx, object.ref); err != nil {
		return result, err
	}
	return m.Go(ctx, n, object, arg).Wait(ctx)
}

// Go starts a call. A node's calls on an object run in the order in which they
// were started, each at most once. If ctx ends first the call fails, and the
// method is skipped or has its own context cancelled. Go waits only while
// 64 MiB of the node's calls on the object are unanswered.
func (m Method[T, A, R]) Go(ctx context.Context, n *Node, object Ref[T], arg A) *Future[R] {
	future := newFuture[R]()
	var result R
	encoded, err := json.Marshal(&arg)
	if err != nil {
		future.resolve(result, fmt.Errorf("cannot encode the argument of %s: %w", m.name, err))
		return future
	}
	n.objects.Go(ctx, object.ref, m.name, encoded, func(encoded []byte, err error) {
		if failure, ok := errors.AsType[*objects.MethodError](err); ok {
			err = (*MethodError)(failure)
		} else if err == nil {
			if err = json.Unmarshal(encoded, &result); err != nil {
				err = fmt.Errorf("cannot decode the result of %s: %w", m.name, err)
			}
		}
		future.resolve(result, err)
	})
	return future
}

// Ref refers to an object, from any member and wherever the object moves. It
// may be part of an argument, a result or another object's state.
type Ref[T any] struct{ ref objects.Ref }

// ID is the same for all references to one object, which == may not be.
func (r Ref[T]) ID() string { return r.ref.ID }

// MarshalJSON implements [json.Marshaler].
func (r Ref[T]) MarshalJSON() ([]byte, error) { return json.Marshal(r.ref) }

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Ref[T]) UnmarshalJSON(data []byte) error {
	r.ref = objects.Ref{}
	return json.Unmarshal(data, &r.ref)
}

// Home returns the name of the peer that has the object now.
func (r Ref[T]) Home(ctx context.Context, n *Node) (string, error) {
	ref, err := n.objects.Locate(ctx, r.ref)
	if err != nil {
		return "", err
	}
	return n.nameOf(ref.Place.Home), nil
}

// Move takes the object to a peer that hosts its type, after the calls that n
// has started. Later calls wait, and then run there.
func (r Ref[T]) Move(ctx context.Context, n *Node, nameOrID string) error {
	var matches []peer.ID
	// A name never wins over an ID, since names are the peers' own claims.
	id, notID := peer.Decode(nameOrID)
	for _, member := range n.network.Members() {
		if member.ID == id || notID != nil && member.Name == nameOrID {
			matches = append(matches, member.ID)
		}
	}
	switch len(matches) {
	case 0:
		return fmt.Errorf("no member has the name or ID %q", nameOrID)
	case 1:
		return n.objects.Move(ctx, r.ref, matches[0])
	}
	return fmt.Errorf("%d members are named %q: give one of their IDs: %s", len(matches), nameOrID, matches)
}

// Remove ends the object and frees its name, after the calls that n has started.
func (r Ref[T]) Remove(ctx context.Context, n *Node) error { return n.objects.Remove(ctx, r.ref) }

type objectHomeKey struct{}

// ObjectHome returns, from a method's context, the node that runs the method.
// That is the node with which to call other objects. Elsewhere it returns nil.
func ObjectHome(ctx context.Context) *Node {
	n, _ := ctx.Value(objectHomeKey{}).(*Node)
	return n
}

func (n *Node) hostObjects(context.Context) error {
	n.objects = objects.Start(objects.Config{Network: n.network, Visitor: n.config.Visitor, Closed: ErrClosed,
		Base: context.WithValue(context.Background(), objectHomeKey{}, n), Logger: n.config.Logger})
	n.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), handOverWithin)
		defer cancel()
		n.objects.Close(ctx)
		return nil
	})
	return nil
}
