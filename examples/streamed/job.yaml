# Counts words through streams. No file is written but the result.
#
#   submit run job.yaml --local 3
name: streamed
steps:
  # Each writer's lines reach the readers while it still runs.
  - name: words
    each: [job.yaml, poem.txt]
    run: tr -cs 'A-Za-z' '\n' < {} | tr 'A-Z' 'a-z'
    in: ["{}"]
    to: words
    env: {LC_ALL: C}

  # Every reader gets the whole stream, and counts its own part of the alphabet.
  - name: count
    each: [a-m, n-z]
    run: awk -v first={} '$0 ~ "^[" first "]" { n[$0]++ } END { for (word in n) print n[word], word }'
    from: words
    to: counts
    env: {LC_ALL: C}

  - name: rank
    run: sort -k1,1nr -k2 > results/counts.txt; head -n 5 results/counts.txt
    from: counts
    out: [results/counts.txt]
    env: {LC_ALL: C}
