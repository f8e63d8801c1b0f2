package jobs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxParams = 256
	maxDoc    = 16 << 10
	maxCost   = 1 << 10
)

// LoadFunctions reads a function file, or the .yaml, .yml and .json files of a
// folder. A mistake in one is an [*Error].
func LoadFunctions(fileOrDir string) ([]Function, error) {
	paths, err := functionFiles(fileOrDir)
	if err != nil {
		return nil, err
	}
	var functions []Function
	for _, path := range paths {
		text, err := yamlfile.ReadText(path, maxFileSize)
		if err != nil {
			return nil, public(err)
		}
		function, err := parseFunction(path, text)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(functions, func(f Function) bool { return f.Name == function.Name }); i >= 0 {
			return nil, mistake(Position{File: path}, fmt.Sprintf("%s defines the function %q too", paths[i], function.Name), "rename or remove one")
		}
		functions = append(functions, function)
	}
	return functions, nil
}

func functionFiles(fileOrDir string) ([]string, error) {
	if info, err := os.Stat(fileOrDir); err != nil || !info.IsDir() {
		return []string{fileOrDir}, nil // Reading it reports any error.
	}
	entries, err := os.ReadDir(fileOrDir)
	if err != nil {
		return nil, mistake(Position{}, err.Error(), "let this user read the folder")
	}
	var paths []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if !entry.IsDir() && entry.Name()[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			paths = append(paths, filepath.Join(fileOrDir, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, mistake(Position{File: fileOrDir}, "the folder holds no function", "put a .yaml file there for each one")
	}
	return paths, nil
}

func parseFunction(path, text string) (Function, error) {
	root, err := format.Parse(path, text)
	if err != nil {
		return Function{}, public(err)
	}
	var (
		r        reader
		function = Function{Name: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))}
		origin   = Origin{Step: root.At, Keys: map[string]Position{}}
	)
	for _, f := range r.fields(root, "a function", functionKeys...) {
		origin.record(f)
		switch f.Key {
		case "name":
			function.Name = r.Text(f.Value, f.Key)
		case "version":
			function.Version = r.Text(f.Value, f.Key)
		case "doc":
			function.Doc = strings.TrimSpace(r.Text(f.Value, f.Key))
		case "run":
			if f.Value.Kind == yamlfile.List {
				function.Run = shell.Join(r.texts(f.Value, f.Key))
			} else {
				function.Run = r.Text(f.Value, f.Key)
			}
		case "cost":
			function.Cost = r.Text(f.Value, f.Key)
		case "params":
			for i, entry := range f.Value.Entries() {
				function.Params = append(function.Params, r.param(entry, "params."+strconv.Itoa(i), origin))
			}
		}
	}
	if strings.TrimSpace(function.Run) == "" {
		r.Fail(origin.At("run"), "the function has nothing to run", "add a line such as `run: tr a-z A-Z < {text} > {result}`")
	}
	r.checkFunction(function, origin)
	return function, public(r.Err)
}

func (r *reader) param(n *yamlfile.Node, key string, origin Origin) Param {
	origin.Keys[key] = n.At
	param := Param{Mode: ModeIn}
	for _, f := range r.fields(n, "a parameter", paramKeys...) {
		origin.Keys[key+"."+f.Key] = f.Value.At
		switch text := r.Text(f.Value, f.Key); f.Key {
		case "name":
			param.Name = text
		case "mode":
			param.Mode = Mode(strings.ToLower(text))
		case "type":
			param.Type = Type(strings.ToLower(text))
		case "doc":
			param.Doc = strings.TrimSpace(text)
		}
	}
	return param
}

// Validate returns an [*Error] for the first mistake in a function.
func (f Function) Validate() error {
	var r reader
	r.checkFunction(f, Origin{})
	return public(r.Err)
}

func checkFunctionName(name string) *problem {
	if name == task.FunctionRun || name == task.FunctionWasm {
		return &problem{fmt.Sprintf("%q is built in, and has a step key of its own", name), "name an offered function"}
	}
	return checkWord("function", name)
}

func (r *reader) checkFunction(f Function, origin Origin) {
	r.check(origin.At("name"), checkFunctionName(f.Name))
	r.check(origin.At("version"), checkTitle("a version", f.Version))
	if len(f.Params) > maxParams {
		r.Fail(origin.At("params"), fmt.Sprintf("the function has more than the limit of %d parameters", maxParams), "pass a json record")
		return
	}
	var names []string
	docs := len(f.Doc)
	for i, param := range f.Params {
		key := "params." + strconv.Itoa(i)
		r.check(origin.At(key+".name"), checkPlaceholderName("parameter", param.Name))
		if slices.Contains(names, param.Name) {
			r.Fail(origin.At(key+".name"), fmt.Sprintf("two parameters are named %q", param.Name), "rename one")
		}
		choice := func(what, given string, known ...string) {
			if !slices.Contains(known, given) {
				r.Fail(origin.At(key+"."+what), fmt.Sprintf("the parameter %q has the %s %.40q", param.Name, what, given), suggest.OneOf(given, known))
			}
		}
		choice("mode", string(param.Mode), "in", "out", "inout")
		choice("type", string(param.Type), "file", "dir", "string", "int", "float", "bool", "json")
		names, docs = append(names, param.Name), docs+len(param.Doc)
	}
	if docs > maxDoc {
		r.Fail(origin.At("doc"), fmt.Sprintf("the function's docs are longer than the limit of %d KiB", maxDoc>>10), "shorten them")
	}
	r.check(origin.At("cost"), checkCost(f.Cost, names))
	r.checkScript(fmt.Sprintf("function %q", f.Name), f.Run, placeholder.Scope{Names: names}, origin)
}

func checkCost(cost string, params []string) *problem {
	const remedy = "write an expression of the parameters, such as size(text) or n * n"
	if cost == "" {
		return nil
	}
	if len(cost) > maxCost {
		return &problem{fmt.Sprintf("cost is longer than the limit of %d bytes", maxCost), remedy}
	}
	tree, err := parser.Parse(cost)
	if broken, ok := errors.AsType[*file.Error](err); ok {
		return &problem{"broken cost: " + broken.Message, remedy}
	} else if err != nil {
		return &problem{"broken cost: " + err.Error(), remedy}
	}
	known := append([]string{"size", "log", "sqrt"}, params...)
	unknown := ast.Find(tree.Node, func(n ast.Node) bool {
		identifier, ok := n.(*ast.IdentifierNode)
		return ok && !slices.Contains(known, identifier.Value)
	})
	if unknown != nil {
		return &problem{fmt.Sprintf("cost uses %q, which is not a parameter", unknown), suggest.OneOf(unknown.String(), known)}
	}
	return nil
}
