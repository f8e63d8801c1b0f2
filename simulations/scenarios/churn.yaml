# The churn experiment of Hironaka, Sawai and Taura: 12,000 parsing jobs, each
# followed by one that stores its output, on three clusters that come and go.
name: churn replay
links: {lan: 1 Gbit/s, wan: 100 Mbit/s}
peers:
  - name: B
    count: 123
    slots: 2
    timeline:
      - {at: 1000s, join: all}
      - {at: 4200s, leave: all}
      - {at: 7800s, join: all}
  - name: A
    count: 89
    timeline:
      - {at: 0s, join: all}
      - {at: 2400s, leave: all}
  - name: C
    count: 88
    slots: 2
    firewalled: 90%
    timeline:
      - {at: 2700s, join: all}
      - {at: 4800s, crash: 75}
steps:
  - name: parse
    tasks: 12000
    time: {distribution: lognormal, sigma: 0.5, mean: 168s, min: 43s, max: 1205s}
    input: 61K
    output: 1M
    copies: 2
  - name: store
    tasks: 12000
    time: 1s
    output: 1M
