package objects

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// instance is a value of any class. It is used by one goroutine at a time.
type instance interface {
	call(ctx context.Context, method string, arg []byte) ([]byte, error)
	encode() ([]byte, error)
}

type decoder func(state) (instance, error)

// Class is a Go type under the name that peers know it by.
type Class[T any] struct {
	Name string

	mu      sync.RWMutex
	methods map[string]func(*T, context.Context, []byte) ([]byte, error)
	mistake error
}

// Define adds a method, and returns the name to call it by. That includes the
// class's, so a reference to an object of another class runs nothing.
func Define[T, A, R any](c *Class[T], name string, run func(*T, context.Context, A) (R, error)) string {
	name = c.Name + "." + name
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.methods == nil {
		c.methods = map[string]func(*T, context.Context, []byte) ([]byte, error){}
	}
	if c.methods[name] != nil {
		c.mistake = fmt.Errorf("two methods are named %q", name)
	}
	c.mistake = cmp.Or(c.mistake, checkName(name))
	c.methods[name] = func(value *T, ctx context.Context, encoded []byte) ([]byte, error) {
		var arg A
		if err := json.Unmarshal(encoded, &arg); err != nil {
			return nil, fmt.Errorf("cannot decode the argument: %w", err)
		}
		result, err := run(value, ctx, arg)
		if err != nil {
			return nil, err
		}
		if encoded, err = json.Marshal(&result); err != nil {
			return nil, fmt.Errorf("cannot encode the result: %w", err)
		}
		return encoded, nil
	}
	return name
}

type member[T any] struct {
	class *Class[T]
	value *T
}

func (m member[T]) call(ctx context.Context, method string, arg []byte) ([]byte, error) {
	m.class.mu.RLock()
	run := m.class.methods[method]
	m.class.mu.RUnlock()
	if run == nil {
		return nil, fmt.Errorf("the type %q has no such method on that peer", m.class.Name)
	}
	return run(m.value, ctx, arg)
}

func (m member[T]) encode() ([]byte, error) { return json.Marshal(m.value) }

func (c *Class[T]) decode(encoded state) (instance, error) {
	value := new(T)
	if err := json.Unmarshal(encoded, value); err != nil {
		return nil, err
	}
	return member[T]{c, value}, nil
}

// Host lets objects of the class move to a peer.
func (c *Class[T]) Host(s *Service) error {
	if c.Name == "" {
		return errors.New("a type of object needs a name")
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if err := cmp.Or(checkName(c.Name), c.mistake, checkFields(reflect.TypeFor[T](), map[reflect.Type]bool{}), context.Cause(s.ctx)); err != nil {
		return fmt.Errorf("cannot host the type %q: %w", c.Name, err)
	}
	s.locked(func() {
		if s.types[c.Name] == nil && !s.Visitor {
			s.directory.Provide(byType + c.Name)
		}
		s.types[c.Name] = c.decode
	})
	return nil
}

// checkFields refuses the fields that JSON would leave behind without a word.
func checkFields(t reflect.Type, seen map[reflect.Type]bool) error {
	pointer := reflect.PointerTo(t)
	if seen[t] || pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkFields(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name == "_" || field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("a move would lose the field %s of %s: export it, tag it `json:\"-\"`, or write MarshalJSON and UnmarshalJSON", field.Name, t)
			}
			if err := checkFields(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// Publish makes a value an object on a peer, under a name unless that is empty.
func (c *Class[T]) Publish(ctx context.Context, s *Service, name string, value *T) (Ref, error) {
	if value == nil {
		return Ref{}, errors.New("cannot publish a nil pointer")
	}
	if err := c.Host(s); err != nil {
		return Ref{}, err
	}
	taken := fmt.Errorf("%w: %q", ErrExists, name)
	if name != "" {
		if _, err := s.Lookup(ctx, name); err == nil {
			return Ref{}, taken
		} else if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrLost) {
			return Ref{}, err
		}
	}
	o := newObject(Ref{ID: rand.Text(), Type: c.Name, Name: name, Place: Place{Home: s.self}}, c.decode)
	o.value = member[T]{c, value}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.objects {
		if name != "" && other.Name == name && other.phase == here {
			return Ref{}, taken
		}
	}
	if err := s.roomLocked(o.Ref, 0); err != nil {
		return Ref{}, err
	}
	s.objects[o.ID] = o
	s.settleLocked(o)
	return o.Ref, nil
}
