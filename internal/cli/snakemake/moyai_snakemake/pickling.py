"""Pickles a run block with the globals that it uses, as they are once the Snakefile has been read.

The same Python travels with it, so its bytecode can.
"""

from __future__ import annotations

import dis
import importlib
import io
import marshal
import os
import pickle
import re
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Iterator

from snakemake.io import _IOFile

from . import StaysHere, task
from .mentions import APPEND, Mentions, module_folders, within

# A Snakefile's globals are this module's. What is in it before a Snakefile is read, a peer has too.
workflow_module = importlib.import_module("snakemake.workflow")
BUILT_IN = dict(vars(workflow_module))

# These reach for globals, or for the workflow, in ways that cannot be followed.
UNTRACEABLE = frozenset({"eval", "exec", "globals", "script", "wrapper", "notebook", "report"})
LIVE_PARTS = ("snakemake.workflow", "snakemake.rules", "snakemake.checkpoints", "snakemake.dag", "snakemake.remote")
FIELD = re.compile(r"\{(\w+)")
STATEMENT = re.compile(r"(?m)^(\w+)[.(].*")
STATEFUL = frozenset({"random", "decimal", "locale", "csv"})


def code_within(code: CodeType) -> Iterator[CodeType]:
    """Lists a function's code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_within(constant)


def library_setting(workflow: Any) -> str | None:
    """Finds a line of the Snakefile, such as `random.seed(1)`, that changes a library in a way that no pickle holds."""
    for snakefile in workflow.included:
        with workflow.sourcecache.open(snakefile) as source:
            statements = list(STATEMENT.finditer(source.read()))
        for statement in statements:
            value = workflow.globals.get(statement[1])
            owner = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            owner = (owner or type(getattr(value, "__self__", None)).__module__).partition(".")[0]
            file = getattr(sys.modules.get(owner), "__file__", None) or ""
            if owner in STATEFUL or (owner != "snakemake" and "-packages/" in file):
                return statement[0].strip()
    return None


class Pickler(pickle.Pickler):
    """Pickles the Snakefile's functions by value, and notes the modules and files that they mention."""

    def __init__(self, file: io.BytesIO, mentions: Mentions) -> None:
        super().__init__(file)
        self.mentions = mentions
        self.folders = module_folders()
        self.helpers: list[ModuleType] = []
        """The user's modules that have been met."""

    def reducer_override(self, value: Any) -> Any:
        """Says how to make a value again."""
        if isinstance(value, _IOFile):
            return str, (str(value),)
        if isinstance(value, ModuleType):
            self.note_module(value.__name__)
            return importlib.import_module, (value.__name__,)
        if isinstance(value, FunctionType) and not self.importable(value):
            return self.reduce_function(value)
        kind = value if isinstance(value, (type, FunctionType)) else type(value)
        if isinstance(kind, type) and kind.__module__.startswith(LIVE_PARTS):
            raise StaysHere(f"its run block uses an object of the class {kind.__name__}, which only the Snakefile has")
        self.note_module(kind.__module__)
        return NotImplemented

    def importable(self, function: FunctionType) -> bool:
        """Reports whether a peer can find a function by its name."""
        found: object = sys.modules.get(function.__module__)
        if found is workflow_module:
            return BUILT_IN.get(function.__name__) is function
        for name in function.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is function

    def note_module(self, name: str) -> None:
        """Has a module travel with its globals, if it is the user's."""
        module = sys.modules.get(name)
        self.mentions.imported.add(name.partition(".")[0])
        file = getattr(module, "__file__", None)
        if module is None or file is None or module in self.helpers:
            return
        top = name.partition(".")[0]
        places = [os.path.join(folder, top) for folder in self.folders]
        if any(
            within(os.path.abspath(file), place) or os.path.abspath(file).startswith(place + ".") for place in places
        ):
            self.helpers.append(module)
            self.mentions.add_import(name)

    def reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        """Gives the function first and its values later, since they may refer to it."""
        namespace = function.__globals__
        used = {}
        for name in self.globals_of(function):
            if name in UNTRACEABLE and namespace.get(name) is BUILT_IN.get(name):
                raise StaysHere(f"its run block calls {name}()")
            if name in namespace and (name not in BUILT_IN or namespace[name] is not BUILT_IN[name]):
                if type(namespace[name]).__module__.startswith(LIVE_PARTS):
                    raise StaysHere(f"its run block uses `{name}`; hand it the value through params")
                used[name] = namespace[name]
                if isinstance(used[name], (str, Path)):
                    self.mentions.add_value(used[name])
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        state = used, cells, function.__defaults__, function.__kwdefaults__, vars(function)
        module = namespace["__name__"]
        self.note_module(module)
        home = None if namespace is vars(sys.modules[module]) else id(namespace)
        return (
            task.make_function,
            (marshal.dumps(function.__code__), module, home),
            state,
            None,
            None,
            task.fill_function,
        )

    def globals_of(self, function: FunctionType) -> set[str]:
        """Lists the globals that a function loads, and those that shell() may fill into its strings."""
        names: set[str] = set()
        texts: list[str] = []
        for code in code_within(function.__code__):
            instructions = list(dis.get_instructions(code))
            for at, instruction in enumerate(instructions):
                if instruction.argval == "open":
                    following = instructions[at + 1 : at + 3]
                    self.mentions.add_opening([i.argval if i.opname == "LOAD_CONST" else None for i in following])
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    names.add(instruction.argval)
                elif instruction.opname == "IMPORT_NAME":
                    self.note_module(instruction.argval)
                    self.mentions.add_import(instruction.argval)
            self.mentions.texts.update(code.co_names)
            constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
            self.mentions.add_value(constants)
            texts += [constant for constant in constants if isinstance(constant, str)]
        texts += [value for value in map(function.__globals__.get, names) if isinstance(value, str)]
        if "shell" in names:
            self.mentions.appended.update(name for text in texts for name in APPEND.findall(text) if "{" not in name)
        fields = {name for text in texts for name in FIELD.findall(text)}
        return names | (fields - set(function.__code__.co_varnames) - UNTRACEABLE)


def dump(work: dict[str, Any], mentions: Mentions) -> bytes:
    """Gives what task.py reads: the folders to import from, the work, and the globals of the user's modules."""
    file = io.BytesIO()
    pickler = Pickler(file, mentions)
    try:
        pickler.dump([os.path.relpath(folder) for folder in pickler.folders])
        pickler.dump(work)
        for module in pickler.helpers:  # it grows meanwhile
            pickler.dump((module, {name: value for name, value in vars(module).items() if not name.startswith("__")}))
    except (pickle.PicklingError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise StaysHere(f"a value that it uses cannot be sent: {error}") from error
    return file.getvalue()
