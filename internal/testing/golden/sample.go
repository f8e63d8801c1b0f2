package golden

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multihash"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// filled returns a value in which every field is set, each to something else.
func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), new(int))
	return value
}

func fill(v reflect.Value, count *int) {
	*count++
	n := *count
	switch p := v.Addr().Interface().(type) {
	case *cid.Cid:
		*p = cid.NewCidV1(cid.Raw, must(multihash.Sum(fmt.Append(nil, n), multihash.SHA2_256, -1)))
	case *peer.ID:
		_, *p = Identity(byte(n))
	case *time.Time:
		*p = time.Unix(1_700_000_000+int64(n), int64(n)).UTC()
	case *ma.Multiaddr:
		*p = ma.StringCast(fmt.Sprint("/ip4/192.0.2.1/tcp/", n))
	default:
		fillByKind(v, count)
	}
}

func fillByKind(v reflect.Value, count *int) {
	n := *count
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("text", n))
	// Numbers use most of their bits, so that a narrower type cannot hold them.
	case v.CanInt():
		v.SetInt(1<<(v.Type().Bits()-2) + int64(n))
	case v.CanUint():
		v.SetUint(1<<(v.Type().Bits()-1) | uint64(n))
	case v.CanFloat():
		v.SetFloat(float64(n) + 0.1)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), count)
	case isBytes(v):
		if kind == reflect.Slice {
			v.SetBytes(make([]byte, 4))
		}
		copy(v.Bytes(), fmt.Sprintf("%0*d", v.Len(), n))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), count)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, count)
		fill(value, count)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, count)
			}
		}
	default:
		panic("no sample for " + v.Type().String())
	}
}

func isBytes(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8
}

// describe lists the fields that are set, by their names in Go and sorted.
func describe[T any](value *T) string {
	whole := wire.Marshal(value)
	var lines []string
	leaves(reflect.ValueOf(value).Elem(), "", func(path string, v reflect.Value) {
		text := show(v)
		// One true is like another, so only its keys would show that two were swapped.
		if v.Kind() == reflect.Bool && v.CanSet() {
			v.SetBool(false)
			text += " at " + lost(whole, wire.Marshal(value))
			v.SetBool(true)
		}
		lines = append(lines, path+" = "+text+"\n")
	})
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// show ignores String methods on plain types, as their wording may change.
func show(v reflect.Value) string {
	switch value := v.Interface().(type) {
	case cid.Cid, peer.ID, ma.Multiaddr:
		return fmt.Sprint(value)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	}
	switch {
	case isBytes(v):
		data := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(data), v)
		return fmt.Sprintf("bytes %q", data)
	case v.CanInt():
		return fmt.Sprint(v.Int())
	case v.CanUint():
		return fmt.Sprint(v.Uint())
	case v.Kind() == reflect.String:
		return fmt.Sprintf("%q", v.String())
	}
	return fmt.Sprint(v)
}

func leaves(v reflect.Value, path string, visit func(string, reflect.Value)) {
	if v.IsZero() {
		return
	}
	switch v.Interface().(type) {
	case cid.Cid, time.Time, ma.Multiaddr:
		visit(path, v)
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		leaves(v.Elem(), path, visit)
	case kind == reflect.Slice && !isBytes(v):
		for i := range v.Len() {
			leaves(v.Index(i), fmt.Sprintf("%s[%d]", path, i), visit)
		}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			leaves(value, fmt.Sprintf("%s[%s]", path, show(key)), visit)
		}
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				leaves(value, path+"."+field.Name, visit)
			}
		}
	default:
		visit(path, v)
	}
}

// lost returns the keys that lead to something in one encoding that is missing or different in
// a later one, or "" if the later one has only gained keys.
func lost(earlier, later []byte) string {
	return lostUnder("/", must(wire.Unmarshal[any](earlier)), must(wire.Unmarshal[any](later)))
}

func lostUnder(path string, earlier, later any) string {
	switch earlier := earlier.(type) {
	case map[any]any:
		later, _ := later.(map[any]any)
		for key, value := range earlier {
			if at := lostUnder(fmt.Sprintf("%s%v/", path, key), value, later[key]); at != "" {
				return at
			}
		}
	case []any:
		later, _ := later.([]any)
		if len(later) != len(earlier) {
			return path
		}
		for i, value := range earlier {
			if at := lostUnder(path, value, later[i]); at != "" {
				return at
			}
		}
	default:
		if !reflect.DeepEqual(earlier, later) {
			return path
		}
	}
	return ""
}
