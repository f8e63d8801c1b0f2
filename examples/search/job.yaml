# Counts the ways to place n queens, by a search that spawns its own branches.
#
#   submit run job.yaml --local 3 --set n=9
name: queens
vars: {n: 8, split: 2}
steps:
  # An item is the columns of the queens placed so far, after a q.
  - name: search
    each: [q]
    run: awk -v n={n} -v depth={split} -v placed={} -f search.awk > counts/{}
    in: [search.awk]
    out: ["counts/{}"]
    spawn: branches.yaml

  # It waits for every branch, however deep.
  - name: sum
    run: cat counts/* | awk '{ sum += $1 } END { print sum }'
    in: ["counts/*"]
