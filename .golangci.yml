version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    errcheck:
      # A failed Close matters only after writing a file, and those calls are checked.
      exclude-functions:
        - (github.com/libp2p/go-libp2p/core/network.MuxedStream).Reset
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
