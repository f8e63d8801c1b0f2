package parallel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

// Command makes the script of each task.
type Command struct {
	syntax *Syntax
	// words has one template for all of a script, or one for each argument of a command that is quoted as a whole.
	// It is empty when the items are the commands.
	words []Template
	// script has a name for each of words[0]'s tokens. It is nil for a quoted command.
	script *shell.Script
}

// Command reads the words of a command. With quote, each is one argument, and no shell syntax.
// With addItem, one that has no placeholder gets the items as its last arguments.
func (s *Syntax) Command(words []string, quote, addItem bool) (*Command, error) {
	c, whole := &Command{syntax: s}, strings.TrimSpace(strings.Join(words, " "))
	t, err := s.Parse(whole)
	if err != nil || len(words) == 0 {
		return c, err
	}
	if addItem && !t.Varies() {
		words, whole = append(slices.Clip(words), s.item()), whole+" "+s.item()
	}
	if !quote {
		words = []string{whole}
	}
	for _, word := range words {
		if t, err = s.Parse(word); err != nil {
			return nil, err
		}
		c.words = append(c.words, t)
	}
	if quote {
		return c, nil
	}
	var marked strings.Builder
	var scope placeholder.Scope
	for i, k := range t.tokens {
		if scope.Names = append(scope.Names, "placeholder "+strconv.Itoa(i)); k.kind == literal {
			marked.WriteString(k.text)
		} else {
			marked.WriteString("{" + scope.Names[i] + "}")
		}
	}
	c.script, err = shell.Compile(marked.String(), scope)
	return c, c.asTyped(err)
}

var markedName = lazy.Regexp(`\{placeholder (\d+)\}`)

// asTyped gives the placeholders in an error their names back.
func (c *Command) asTyped(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(markedName().ReplaceAllStringFunc(err.Error(), func(name string) string {
		if i, _ := strconv.Atoi(markedName().FindStringSubmatch(name)[1]); i < len(c.words[0].tokens) {
			return c.words[0].tokens[i].text
		}
		return name
	}))
}

// Text is the script of a task.
func (c *Command) Text(t Task) (string, error) {
	switch {
	case len(c.words) == 0:
		return strings.Join(t.Values, " "), nil
	case c.script == nil:
		var argv []string
		for _, word := range c.words {
			argv = append(argv, word.words(t)...)
		}
		return quoteAll(argv, `"$`+task.SlotVariable+`"`), nil
	}
	lists := make([]shell.List, len(c.words[0].tokens))
	for i, k := range c.words[0].tokens {
		if k.kind == slot {
			lists[i].Variable = task.SlotVariable
		} else if k.kind != literal {
			lists[i].Values = c.syntax.values(k, t)
		}
	}
	text, err := c.script.TextOfLists(lists, c.syntax.Repeat)
	return text, c.asTyped(err)
}

// quoteAll puts unquoted in the place of each [slotMark].
func quoteAll(argv []string, unquoted string) string {
	for i, word := range argv {
		parts := strings.Split(word, slotMark)
		for at := range parts {
			parts[at] = shell.QuoteAsParallel(parts[at])
		}
		argv[i] = strings.Join(parts, unquoted)
	}
	return strings.Join(argv, " ")
}

// outline is the command with {} for all that varies. It shows which programs and variables the tasks use.
func (c *Command) outline() string {
	words := make([]string, len(c.words))
	for i, word := range c.words {
		for _, k := range word.tokens {
			if k.kind == literal {
				words[i] += escapeBraces.Replace(k.text)
			} else {
				words[i] += slotMark
			}
		}
	}
	switch {
	case len(words) == 0:
		return "{}"
	case c.script == nil:
		return quoteAll(words, "{}")
	}
	return strings.ReplaceAll(words[0], slotMark, "{}")
}

func (c *Command) any(holds func(Template) bool) bool { return slices.ContainsFunc(c.words, holds) }

// skips reports whether {choose_k} or {uniq} rules a task out.
func (c *Command) skips(t Task) bool {
	return c.any(func(word Template) bool {
		return slices.ContainsFunc(word.tokens, func(k token) bool { return k.skips != nil && k.skips(t.Values) })
	})
}

var strayPosition = lazy.Regexp(`(?:^|\s)(\{-?[1-9]\d*(?:\.|//?|/\.)?\})`)

// Differences tells where GNU parallel would give these tasks other arguments.
func (c *Command) Differences(tasks []Task) (notices []string) {
	find := func(k token, differs func(string) bool) (string, bool) {
		for _, t := range tasks {
			for _, v := range c.syntax.values(token{kind: value, position: k.position}, t) {
				if differs(v) {
					return v, true
				}
			}
		}
		return "", false
	}
	var quoted []int
	if c.script != nil {
		quoted = c.script.Quoted()
	}
	var ofQuotes, ofPiece, ofPosition string
	for _, word := range c.words {
		for i, k := range word.tokens {
			if match := strayPosition().FindStringSubmatch(k.text); k.kind == literal && match != nil && c.syntax.Item == "" {
				ofPosition = fmt.Sprintf("%s stays as it is, since no column has that number; GNU parallel would drop it", match[1])
			}
			if k.kind != value {
				continue
			}
			if slices.Contains(quoted, i) && ofQuotes == "" {
				if v, found := find(k, func(v string) bool {
					edited := c.syntax.values(token{kind: value, edit: k.edit}, Task{Values: []string{v}})[0]
					return shell.QuoteAsParallel(edited) != edited
				}); found {
					ofQuotes = fmt.Sprintf("%s stands inside quotes, and gets the text of %.80q as it is; GNU parallel would put a second pair around it", k.text, v)
				}
			}
			if k.piece > placeholder.Item && ofPiece == "" {
				if v, found := find(k, func(v string) bool { return k.edit(v) != theirPiece(k.piece, v) }); found {
					ofPiece = fmt.Sprintf("%s of %.80q is %.80q, where GNU parallel has %.80q", k.text, v, k.edit(v), theirPiece(k.piece, v))
				}
			}
		}
	}
	return slices.DeleteFunc([]string{ofQuotes, ofPiece, ofPosition}, func(text string) bool { return text == "" })
}

// theirPiece is GNU parallel's, which takes .bashrc for an extension and finds no base name in dir/.
func theirPiece(piece placeholder.Kind, v string) string {
	if piece == placeholder.Folder {
		return pieceOf(piece, v)
	}
	if piece != placeholder.NoExt {
		v = v[strings.LastIndexByte(v, '/')+1:]
	}
	if at := strings.LastIndexAny(v, "./"); piece != placeholder.Base && at >= 0 && v[at] == '.' {
		v = v[:at]
	}
	return v
}
