package terminal

import "io"

// Relay passes tasks' stderr on: byte for byte to a file or a program, and cleaned to a screen.
type Relay struct {
	w     io.Writer
	clean cleanWriter
	// midLine is true when the last write did not end a line, and owed when the next must first end it.
	midLine, owed bool
}

// Relay must not be used while progress is shown.
func (t *Terminal) Relay() *Relay {
	r := &Relay{w: t.err, clean: cleanWriter{w: t.stderr}}
	if IsTerminal(t.stderr) {
		r.w = &r.clean
	}
	return r
}

func (r *Relay) Write(p []byte) (int, error) {
	if r.owed {
		r.EndLine()
	}
	if len(p) > 0 {
		r.midLine = p[len(p)-1] != '\n'
	}
	return r.w.Write(p)
}

// EndTask has the next task's stderr start a line. A screen gets the line break at once.
func (r *Relay) EndTask() {
	if r.owed = true; r.w == &r.clean {
		r.EndLine()
	}
}

// EndLine makes way for a message.
func (r *Relay) EndLine() {
	if r.midLine {
		_, _ = io.WriteString(r.w, "\n")
	}
	r.midLine, r.owed = false, false
}
