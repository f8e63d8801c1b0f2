version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    errcheck:
      # Nothing can be done about a stream that fails to end.
      exclude-functions:
        - (github.com/libp2p/go-libp2p/core/network.MuxedStream).Reset
        - (github.com/moyai-net/moyai/internal/protocol/task.Stream).Reset
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
