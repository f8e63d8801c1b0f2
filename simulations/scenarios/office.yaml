# Two offices whose desktops are on in working hours, and two servers that always are.
name: office
starts: mon 14:00
submitter: {site: head office}
sites:
  head office: {wan: 200 Mbit/s}
  branch: {up: 20 Mbit/s, down: 100 Mbit/s}
peers:
  - &desktops
    name: desktop
    site: head office
    count: 30
    slots: 4
    speed: 0.8..1.6
    firewalled: all
    hours: mon-fri 09:00-18:00
    jitter: 45m
    crashes: 20%
  - {<<: *desktops, name: branch desktop, site: branch, count: 12}
  - {name: server, site: head office, count: 2, slots: 8}
steps:
  - name: render
    tasks: 6000
    time: {distribution: lognormal, sigma: 0.6, mean: 25m}
    input: 2M
    output: 30M
    copies: 2
  - name: encode
    tasks: 60
    time: 10m
    output: 100M
