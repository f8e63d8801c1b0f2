"""Notices a module's variable that the caller has changed, since workers import the module afresh and would miss it."""

import ast
import collections
import contextlib
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_SCALARS = (type(None), bool, int, float, str, bytes)


def settings_in(source: bytes) -> dict[str, Any]:
    """The public variables to which importing a module gives a literal, and nothing else."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    mentions, settings = collections.Counter(_changed_on_import(tree)), {}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if mentions[name] == 1 and name[0] != "_":
                with contextlib.suppress(ValueError, TypeError):
                    settings[name] = ast.literal_eval(value)
    return settings


def _changed_on_import(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return
        case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(value=ast.Name(id=name)):
            yield name
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
            yield name
        case ast.alias(name=name, asname=other):
            yield other or name
    for child in ast.iter_child_nodes(node):
        yield from _changed_on_import(child)


def warn_of_changes(module: ModuleType, settings: dict[str, Any]) -> None:
    """Warns once for each, and drops it from `settings`."""
    for name, literal in list(settings.items()):
        if _differs(vars(module).get(name, literal), literal):
            del settings[name]
            warnings.warn(
                f"{module.__name__}.{name} has been changed here, but workers import {module.__name__} afresh: "
                f"pass it as an argument, or call cloudpickle.register_pickle_by_value({module.__name__})",
                stacklevel=1,
            )


def _differs(value: Any, literal: Any) -> bool:
    """A container that has only grown is taken for a cache or a registry, which a worker fills for itself."""
    if type(literal) is dict and type(value) is dict:
        return any(_differs(value.get(key), inner) for key, inner in literal.items())
    if type(literal) in (list, tuple) and type(value) is type(literal):
        return len(value) < len(literal) or any(map(_differs, value, literal))
    return type(value) is not type(literal) or (type(literal) in _SCALARS and value != literal)
