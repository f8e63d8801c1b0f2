# The pool of mixed.yaml, on twelve chains with large intermediates.
name: mixed pool, chains
submitter: {site: lab}
sites:
  lab: {wan: 1 Gbit/s}
  home: {up: 10 Mbit/s, down: 20 Mbit/s, latency: 15ms}
peers:
  - {name: lab, count: 16, speed: 1..8}
  - {name: home, count: 16, speed: 1..8, scattered: true, firewalled: 50%}
steps:
  - {name: trim, tasks: 12, time: 10m, input: 20M, output: 500M}
  - {name: align, tasks: 12, time: 10m, output: 500M}
  - {name: sort, tasks: 12, time: 10m, output: 500M}
  - {name: call, tasks: 12, time: 10m, output: 1M}
