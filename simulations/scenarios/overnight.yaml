# Six-hour molecular dynamics runs on volunteers' machines, which are seldom free for that long.
name: overnight
links: {up: 20 Mbit/s, down: 100 Mbit/s, latency: 15ms}
peers:
  - name: volunteer
    count: 30
    slots: 4
    speed: 1..1.5
    scattered: true
    firewalled: 70%
    sessions:
      stay: {distribution: weibull, shape: 0.7, mean: 3h}
      away: {distribution: exponential, mean: 2h}
    crashes: 25%
steps:
  - name: dynamics
    tasks: 180
    time: 6h
    input: 2M
    output: 20M
    checkpoint: {every: 10m, size: 20M}
