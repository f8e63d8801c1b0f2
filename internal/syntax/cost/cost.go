// Package cost evaluates a function's cost: arithmetic on its arguments, which says how its run time grows.
package cost

import (
	"math"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// Argument is what an expression knows of one.
type Argument struct {
	// Number is NaN unless the argument is a number. Size is in bytes.
	Number, Size float64
}

// Formula is a parsed cost. It is walked and not compiled, since another peer
// wrote it, and the language's own loops have no bound on their time.
type Formula struct{ root ast.Node }

// Parse returns nil for a text that is empty or broken.
func Parse(text string) *Formula {
	if text == "" {
		return nil
	}
	tree, err := parser.Parse(text)
	if err != nil {
		return nil
	}
	return &Formula{tree.Node}
}

// Of returns NaN if the expression is anything but arithmetic.
func (f *Formula) Of(args map[string]Argument) float64 { return evaluate(f.root, args) }

func evaluate(node ast.Node, args map[string]Argument) float64 {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return float64(n.Value)
	case *ast.FloatNode:
		return n.Value
	case *ast.IdentifierNode:
		return args[n.Value].Number
	case *ast.UnaryNode:
		return operate(n.Operator, 0, evaluate(n.Node, args))
	case *ast.BinaryNode:
		return operate(n.Operator, evaluate(n.Left, args), evaluate(n.Right, args))
	case *ast.BuiltinNode:
		if len(n.Arguments) == 2 {
			return operate(n.Name, evaluate(n.Arguments[0], args), evaluate(n.Arguments[1], args))
		}
	case *ast.CallNode:
		switch name := n.Callee.String(); {
		case len(n.Arguments) != 1:
		case name == "size":
			return args[n.Arguments[0].String()].Size
		case name == "log":
			return math.Log(evaluate(n.Arguments[0], args))
		case name == "sqrt":
			return math.Sqrt(evaluate(n.Arguments[0], args))
		}
	}
	return math.NaN()
}

func operate(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "**", "^":
		return math.Pow(a, b)
	case "min":
		return min(a, b)
	case "max":
		return max(a, b)
	}
	return math.NaN()
}
