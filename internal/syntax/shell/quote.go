package shell

import "strings"

const (
	digits    = "0123456789"
	nameChars = digits + "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// plainChars mean nothing to bash in an argument.
	plainChars = nameChars + "-./:@%+,="
)

// madeOf reports whether text is one or more of chars.
func madeOf(text, chars string) bool { return text != "" && strings.TrimLeft(text, chars) == "" }

// Quote returns word as bash must be given it in an argument.
func Quote(word string) string {
	if madeOf(word, plainChars) {
		return word
	}
	return singleQuote(word)
}

// Join returns a command line that runs argv.
func Join(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		if i == 0 && (strings.Contains(arg, "=") || isKeyword(arg)) {
			words[i] = singleQuote(arg)
		} else {
			words[i] = Quote(arg)
		}
	}
	return strings.Join(words, " ")
}

func singleQuote(text string) string { return "'" + escapeSingleQuotes(text) + "'" }

func escapeSingleQuotes(text string) string { return strings.ReplaceAll(text, "'", `'\''`) }

var (
	doubleQuoteEscaper = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`)
	hereDocEscaper     = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)
