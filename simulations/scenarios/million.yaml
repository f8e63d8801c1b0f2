# A test of the scheduler, not of connections: a real job takes 500 workers at a time.
name: a million tasks
workers: 10,000
sites:
  submitter: {lan: 10 Gbit/s, wan: 10 Gbit/s}
peers:
  - name: volunteer
    count: 10,000
    slots: 4
    speed: 1..3
    scattered: true
    firewalled: 50%
    sessions:
      stay: {distribution: weibull, shape: 0.6, mean: 4h}
      away: {distribution: exponential, mean: 10m}
    crashes: 50%
steps:
  - name: map
    tasks: 990,000
    time: {distribution: lognormal, sigma: 0.5, mean: 2m}
    input: 16K
    output: 1M
  - name: reduce
    tasks: 10,000
    time: 1m
    output: 100K
