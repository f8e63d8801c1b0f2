# Two labs with thin links to the outside, and a job whose time goes into moving files.
name: two sites
links: {lan: 100 Mbit/s, wan: 10 Mbit/s}
peers:
  - {name: east, count: 4}
  - {name: west, count: 4, firewalled: all}
steps:
  - {name: index, time: 5s, input: 10M, output: 10M}
  - {name: align, tasks: 32, time: 4s, input: 2M, output: 2M}
  - {name: merge, time: 2s, output: 1M}
