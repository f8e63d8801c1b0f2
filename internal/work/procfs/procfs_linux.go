package procfs

import (
	"bytes"
	"os"
	"strconv"
)

// Dir is the folder of a process or thread.
func Dir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// Read returns nothing for a process that has gone.
func Read(path string) []byte {
	data, _ := os.ReadFile(path)
	return data
}

// List returns the names in a folder, or nothing for a process that has gone.
func List(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return names
}

// Sum sums the numbers that follow these names at the start of a line.
func Sum(text []byte, names ...string) (sum int64) {
	for _, name := range names {
		if _, rest, ok := bytes.Cut(text, []byte("\n"+name)); ok {
			for word := range bytes.FieldsSeq(rest) {
				number, _ := strconv.ParseInt(string(word), 10, 64)
				sum += number
				break
			}
		}
	}
	return sum
}

// EachDescendant visits each descendant of this process, before it lists that one's children.
func EachDescendant(visit func(pid int)) { EachDescendantOf(os.Getpid(), visit) }

// EachDescendantOf is [EachDescendant] for any process.
func EachDescendantOf(ancestor int, visit func(pid int)) {
	for queue := []int{ancestor}; len(queue) > 0; queue = queue[1:] {
		threads := Dir(queue[0]) + "/task/"
		for _, thread := range List(threads) {
			for word := range bytes.FieldsSeq(Read(threads + thread + "/children")) {
				if pid, err := strconv.Atoi(string(word)); err == nil && pid > 0 {
					visit(pid)
					queue = append(queue, pid)
				}
			}
		}
	}
}
