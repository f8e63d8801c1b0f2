version: 2
project_name: moyai

builds:
  - &build
    id: peer
    binary: peer
    main: ./cmd/peer
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true]
    # Go stamps the version from the git tag.
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: submit
    binary: submit
    main: ./cmd/submit

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    wrap_in_directory: true
    files: [LICENSE, README.md, docs, schemas, examples/wordcount/job.yaml, examples/wordcount/roof.txt]

nfpms:
  - formats: [deb]
    maintainer: The Moyai maintainers
    description: Runs command-line programs on a peer-to-peer pool of desktops
    license: Apache-2.0
    section: utils
    scripts: {postinstall: packaging/postinst, postremove: packaging/postrm}
    contents:
      - {src: packaging/apparmor-profile, dst: /usr/share/moyai/apparmor-profile}
      - {src: packaging/moyai.desktop, dst: /usr/share/applications/moyai.desktop}
      - {src: LICENSE, dst: /usr/share/doc/moyai/copyright}
      - {src: README.md, dst: /usr/share/doc/moyai/README.md}
      - {src: docs, dst: /usr/share/doc/moyai/docs, type: tree}
      - {src: schemas/*.json, dst: /usr/share/moyai/schemas/}
      - {src: examples/wordcount/job.yaml, dst: /usr/share/moyai/examples/wordcount/job.yaml}
      - {src: examples/wordcount/roof.txt, dst: /usr/share/moyai/examples/wordcount/roof.txt}

changelog:
  disable: true
