# A dozen friends on home links, most behind NAT, who switch off without warning.
name: homes
links: {up: 10 Mbit/s, down: 50 Mbit/s, latency: 15ms}
peers:
  - name: friend
    count: 12
    slots: 2
    speed: 1..2
    scattered: true
    firewalled: 75%
    sessions:
      stay: {distribution: weibull, shape: 0.7, mean: 10m}
      away: {distribution: exponential, mean: 3m}
    crashes: 50%
steps:
  - name: encode
    tasks: 240
    time: {distribution: lognormal, sigma: 0.4, mean: 40s}
    input: 100K
    output: 200K
    copies: 2
  - name: join
    tasks: 24
    time: 10s
    output: 200K
