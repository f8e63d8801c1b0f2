package wasm

import "github.com/tetratelabs/wazero/experimental"

// guestAllocator leaves a module's memory to wazero.
func guestAllocator() experimental.MemoryAllocator { return nil }
