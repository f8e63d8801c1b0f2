# 100 peers at a time, half of them firewalled. During the job 25 leave, 25 crash, and 50 others join.
name: a hundred peers
peers:
  - name: home
    count: 150
    scattered: true
    firewalled: 50%
    timeline:
      - {at: 0s, join: 100}
      - {at: 30s, leave: 25, join: 25}
      - {at: 60s, crash: 25, join: 25}
steps:
  - name: map
    tasks: 600
    time: {distribution: lognormal, sigma: 0.3, mean: 15s}
    input: 16K
    output: 64K
    copies: 2
  - name: reduce
    tasks: 100
    time: 10s
    output: 16K
