# The pool of mixed.yaml, on a longer sweep of tasks whose lengths nobody knows beforehand.
name: mixed pool, varied tasks
submitter: {site: lab}
sites:
  lab: {wan: 1 Gbit/s}
  home: {up: 10 Mbit/s, down: 20 Mbit/s, latency: 15ms}
peers:
  - {name: lab, count: 16, speed: 1..8}
  - {name: home, count: 16, speed: 1..8, scattered: true, firewalled: 50%}
steps:
  - {name: render, tasks: 400, time: {distribution: lognormal, sigma: 0.5, mean: 10m}, input: 20M, output: 5M}
