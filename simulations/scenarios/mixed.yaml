# Old and new machines, some in the lab and some on home links, on a sweep of equal tasks.
name: mixed pool
submitter: {site: lab}
sites:
  lab: {wan: 1 Gbit/s}
  home: {up: 10 Mbit/s, down: 20 Mbit/s, latency: 15ms}
peers:
  - {name: lab, count: 16, speed: 1..8}
  - {name: home, count: 16, speed: 1..8, scattered: true, firewalled: 50%}
steps:
  - {name: render, tasks: 160, time: 10m, input: 20M, output: 5M}
