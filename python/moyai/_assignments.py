"""Reads from a module's source what importing it gives its variables."""

import ast
import collections
import contextlib
import warnings
from collections.abc import Iterator
from typing import Any


def parse(path: str) -> ast.Module:
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(file.read())
    return ast.Module([], [])


def literals(tree: ast.Module) -> dict[str, Any]:
    """The variables to which the import gives a literal, and nothing else."""
    changes, found = collections.Counter(_changed_by(tree)), {}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if changes[name] == 1:
                with contextlib.suppress(ValueError, TypeError):
                    found[name] = ast.literal_eval(value)
    return found


def set_by_functions(tree: ast.Module) -> set[str]:
    return {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}


def derived_from(names: set[str], tree: ast.Module) -> set[str]:
    """The variables that the import works out from any that have these names."""
    derived: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom):
            derived.update(alias.asname or alias.name for alias in statement.names if alias.name in names)
            derived.update(names if statement.names[0].name == "*" else ())
        elif not (names | derived).isdisjoint(_read_by(statement)):
            derived.update(_changed_by(statement))
    return derived


def _read_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            node = node.args
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from _read_by(child)


def _changed_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
            return
        case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store()):
            yield name
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
            yield name
        case ast.alias(name=name, asname=other):
            yield other or name
    for child in ast.iter_child_nodes(node):
        yield from _changed_by(child)
