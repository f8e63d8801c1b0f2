# Near the root, writes a step with a task for each safe next move. Deeper down, counts the solutions.
function safe(row, column,    r) {
  for (r = 1; r < row; r++)
    if (queen[r] == column || queen[r] - column == row - r || column - queen[r] == row - r) return 0
  return 1
}

function count(row,    column, total) {
  if (row > n) return 1
  for (column = 1; column <= n; column++)
    if (safe(row, column)) { queen[row] = column; total += count(row + 1) }
  return total
}

BEGIN {
  row = split(placed, part, "-")
  for (r = 1; r < row; r++) queen[r] = part[r + 1] + 0
  if (row > depth || row > n) { print count(row) + 0; exit }

  print 0
  for (column = 1; column <= n; column++)
    if (safe(row, column)) moves = moves (moves ? ", " : "") placed "-" column
  if (moves) print "steps:\n" \
    "  - name: search\n" \
    "    each: [" moves "]\n" \
    "    run: awk -v n={n} -v depth={split} -v placed={} -f search.awk > counts/{}\n" \
    "    in: [search.awk]\n" \
    "    out: ['counts/{}']\n" \
    "    spawn: branches.yaml" > "branches.yaml"
}
