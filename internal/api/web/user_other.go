//go:build !linux

package web

import "net/http"

// fromAnotherUser cannot tell on this system.
func fromAnotherUser(*http.Request) bool { return false }
