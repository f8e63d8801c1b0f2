# Counts the words of a text: split, map, reduce.
#
#   submit run job.yaml --local 3
name: wordcount
vars: {lines: 10, top: 5}
steps:
  - name: split
    run: split -l {lines} roof.txt parts/
    in: [roof.txt]
    out: ["parts/*"]

  # How many parts there are is known only once split has ended.
  - name: map
    each: parts/*
    run: tr -cs 'A-Za-z' '\n' < {} | tr 'A-Z' 'a-z' | sed '/^$/d' | sort | uniq -c > counts/{/}
    out: ["counts/{/}"]
    env: {LC_ALL: C}

  # The counts come straight from the peers that made them. Only results/counts.txt comes back.
  - name: reduce
    run: |
      awk '{ sum[$2] += $1 } END { for (word in sum) print sum[word], word }' counts/* |
        sort -k1,1nr -k2 > results/counts.txt
      head -n {top} results/counts.txt
    in: ["counts/*"]
    out: [results/counts.txt]
    env: {LC_ALL: C}
