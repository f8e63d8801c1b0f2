package golden

import (
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

type released struct {
	On   bool  `cbor:"1,keyasint,omitzero"`
	Up   bool  `cbor:"2,keyasint,omitzero"`
	Size int64 `cbor:"3,keyasint"`
}

func readsAlike[T any]() bool {
	sample := filled[released]()
	data := wire.Marshal(sample)
	value, err := wire.Unmarshal[T](data)
	return err == nil && describe(&value) == describe(&sample) && lost(data, wire.Marshal(value)) == ""
}

func TestOnlyAnAddedFieldPasses(t *testing.T) {
	if !readsAlike[struct {
		Name string `cbor:"4,keyasint"`
		On   bool   `cbor:"1,keyasint,omitzero"`
		Up   bool   `cbor:"2,keyasint,omitzero"`
		Size int64  `cbor:"3,keyasint"`
	}]() {
		t.Error("an added field is taken for a break")
	}
	for change, passed := range map[string]bool{
		"renumbered": readsAlike[struct {
			On   bool  `cbor:"1,keyasint,omitzero"`
			Up   bool  `cbor:"2,keyasint,omitzero"`
			Size int64 `cbor:"4,keyasint"`
		}](),
		"swapped": readsAlike[struct {
			On   bool  `cbor:"2,keyasint,omitzero"`
			Up   bool  `cbor:"1,keyasint,omitzero"`
			Size int64 `cbor:"3,keyasint"`
		}](),
		"narrowed": readsAlike[struct {
			On   bool  `cbor:"1,keyasint,omitzero"`
			Up   bool  `cbor:"2,keyasint,omitzero"`
			Size int32 `cbor:"3,keyasint"`
		}](),
	} {
		if passed {
			t.Errorf("a %s field goes unnoticed", change)
		}
	}
}
