name: five members, two of whom come late
sites:
  home: {down: 50 Mbit/s, up: 10 Mbit/s, latency: 20ms}
  lab: {wan: 1 Gbit/s}
submitter: {site: lab}
peers:
  - {name: server, site: lab, count: 10, slots: 8}
  - {name: desktop, site: lab, count: 30, slots: 4, speed: 1..2}
  - {name: home, count: 10, slots: 4, scattered: true, firewalled: all}
jobs:
  - submitter: long
    steps: {tasks: 400, time: {distribution: lognormal, sigma: 0.5, mean: 5m}}
  - submitter: short
    steps: {tasks: 20000, time: {distribution: exponential, mean: 5s}}
  - submitter: wide
    at: 1m
    steps: {tasks: 250, cpus: 4, time: {distribution: lognormal, sigma: 0.5, mean: 100s}}
  - submitter: pipeline
    at: 2m
    steps:
      - {tasks: 900, time: {distribution: lognormal, sigma: 0.5, mean: 100s}, input: 5M, output: 2M}
      - {tasks: 90, time: 100s, output: 1M}
  - submitter: many
    count: 100
    every: 10s
    steps: {tasks: 10, time: {distribution: lognormal, sigma: 0.5, mean: 100s}}
