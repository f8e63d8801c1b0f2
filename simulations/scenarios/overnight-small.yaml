# Tasks that outlast their peers' stays, with minutes for hours and few bytes, so that real nodes can run them.
name: overnight-small
peers:
  - name: desktop
    count: 12
    slots: 2
    firewalled: 50%
    sessions:
      stay: {distribution: weibull, shape: 0.7, mean: 2m}
      away: {distribution: exponential, mean: 90s}
    crashes: 20%
steps:
  - name: dynamics
    tasks: 30
    time: 4m
    output: 20K
    checkpoint: {every: 5s, size: 20K}
