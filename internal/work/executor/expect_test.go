package executor

import (
	"reflect"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%s: got %q, want %q in it", what, got, part)
	}
}

func failed(t testing.TB, receipt task.Receipt, fault task.Fault, reason string) {
	t.Helper()
	if f := receipt.Failure; f == nil || f.Fault != fault || !strings.Contains(f.Reason, reason) || receipt.Outputs != nil {
		t.Errorf("got failure %+v and %d outputs, want fault %d with %q and none", f, len(receipt.Outputs), fault, reason)
	}
}

func paths(files []task.File) []string {
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Entry.Path)
	}
	return paths
}
