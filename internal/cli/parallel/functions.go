package parallel

import (
	"os"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// functionVariable is the one in which bash exports a function.
func functionVariable(name string) string { return "BASH_FUNC_" + name + "%%" }

// IsFunction reports whether the shell has exported a function of that name.
func IsFunction(name string) bool { return os.Getenv(functionVariable(name)) != "" }

var possibleName = lazy.Regexp(`[\pL\pN_][\pL\pN_.:+-]*`)

// functionsIn gives, by name, the exported functions that the texts mention, and those that these mention.
func functionsIn(texts ...string) map[string]string {
	exported, found := map[string]string{}, map[string]string{}
	for _, pair := range os.Environ() {
		variable, body, _ := strings.Cut(pair, "=")
		if name := strings.TrimSuffix(strings.TrimPrefix(variable, "BASH_FUNC_"), "%%"); variable == functionVariable(name) && strings.HasPrefix(body, "() {") {
			exported[name] = body
		}
	}
	for i := 0; i < len(texts) && len(found) < len(exported); i++ {
		for _, name := range possibleName().FindAllString(texts[i], -1) {
			if body := exported[name]; body != "" && found[name] == "" {
				found[name], texts = body, append(texts, body)
			}
		}
	}
	return found
}
