# A function for peers to offer: peer run --offer multiply.yaml
name: multiply
version: 1.0.0
doc: Multiplies two matrices, each a text file with a row a line.
params:
  - {name: left, mode: in, type: file}
  - {name: right, mode: in, type: file}
  - {name: product, mode: out, type: file}
cost: size(left) * sqrt(size(right))
run: |
  awk '
    BEGIN {
      while ((getline < ARGV[2]) > 0) {
        rows++
        for (j = 1; j <= NF; j++) right[rows, j] = $j
        columns = NF
      }
      ARGC = 2
    }
    NF != rows {
      print "left has " NF " columns, but right has " rows " rows" > "/dev/stderr"
      exit 1
    }
    {
      for (j = 1; j <= columns; j++) {
        sum = 0
        for (k = 1; k <= NF; k++) sum += $k * right[k, j]
        printf "%.17g%s", sum, (j < columns ? " " : "\n")
      }
    }' {left} {right} > {product}
