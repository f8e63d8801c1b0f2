# Prints the prerequisites of .PHONY as they are written, but for lines whose brackets make could not match.
/^ *\.PHONY[ \t]*:/ { reading = 1; sub(/^[^:]*:+/, "") }
reading {
	reading = sub(/\\\r?$/, "")
	sub(/#.*/, "")
	list = list " " $0
	if (reading) next
	if (gsub(/\(/, "(", list) == gsub(/\)/, ")", list) && list !~ /\$[({](shell|eval|error|file) /) print list
	list = ""
}
