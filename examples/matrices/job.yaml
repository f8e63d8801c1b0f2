# G = (A·B)·(C·D), through a function that the job knows only by name.
#
#   submit run job.yaml --local 2 --offer multiply.yaml
#
# The function's interface says which arguments are read and which are written. From that,
# E and F are computed at once, and go to the peer that computes G without coming back here.
name: matrices
vars: {size: 100}
steps:
  - name: make
    each: [A, B, C, D]
    run: |
      awk -v n={size} -v seed={#} 'BEGIN {
        srand(seed)
        for (i = 1; i <= n * n; i++) printf "%d%s", rand() * 10, (i % n ? " " : "\n")
      }' > results/{}.txt
    out: ["results/{}.txt"]
    keep: true

  - name: E
    call: multiply
    with: {left: results/A.txt, right: results/B.txt, product: E.txt}

  - name: F
    call: multiply
    with: {left: results/C.txt, right: results/D.txt, product: F.txt}

  - name: G
    call: multiply
    with: {left: E.txt, right: F.txt, product: results/G.txt}
