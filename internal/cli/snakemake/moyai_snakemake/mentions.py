"""Finds the files that a rule mentions without declaring them.

Snakemake never holds a rule to its inputs, so real ones read helper scripts, indexes and tables that they do not list.
"""

from __future__ import annotations

import ast
import bisect
import glob
import os
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, Iterable

from .interpreter import CLOUD_CLIENTS, is_environment, package_folders

# A task sees its peer's own.
SYSTEM = re.compile(r"/(bin|sbin|lib\w*|etc|dev|proc|sys|run|usr/(local/)?(s?bin|lib\w*|share|include))(/|$)")
WORD = re.compile(r"""[^\s'"`=,;:|&<>()]+""")
QUOTED = re.compile(r"""(?='([^'\n]+)'|"([^"\n]+)")""")
VARIABLE = re.compile(r"\$\w+|\$?\{[^{}]*\}|%[sd]")
# What these stand for in a run block's strings is looked at by itself.
JOBS_OWN = re.compile(r"\{(input|output|params|log)\b")
WILDCARD = re.compile(r"\{wildcards\.(\w+)\}")
APPEND = re.compile(r"""(?:(?<!>)>>|\btee +(?:-a|--append) )\s*['"]?([^\s'"$&|;()>]+)""")
APPENDING_MODES = ("a", "ab", "at", "a+")
SCRIPTS = (".py", ".sh", ".R", ".r", ".jl", ".pl")
INDEXES = (".bai", ".crai", ".dict")
LONGEST_NAME = 1024
LONGEST_SCRIPT = 1 << 20


def within(path: str, folder: str) -> bool:
    """Reports whether an absolute path is a folder or lies in it."""
    return (path + "/").startswith(folder.rstrip("/") + "/")


def ancestors(path: str) -> Iterable[str]:
    """Lists the folders above an absolute path."""
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


def is_common(path: str) -> bool:
    """Reports whether a path is a folder that holds far more than one workflow's files."""
    return path in ("/", "/tmp", "/var", "/var/tmp", "/usr", "/opt", "/home", "/mnt", "/media", str(Path.home()))


def is_program(path: str) -> bool:
    """Reports whether a file is machine code, or a command of an environment."""
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF" or is_environment(os.path.dirname(os.path.dirname(path)))


def module_folders() -> list[str]:
    """Lists the folders from which the workflow imports modules of its own."""
    installed = [sys.prefix, sys.base_prefix, str(Path(__file__).parent.parent), *package_folders()]
    installed = [folder if folder != "/usr" else "/usr/lib" for folder in installed]
    folders = dict.fromkeys(os.path.abspath(folder) for folder in sys.path)
    return [folder for folder in folders if os.path.isdir(folder) and not any(within(folder, i) for i in installed)]


class Products:
    """Knows what the workflow's jobs write, so that no file is sent while it may change or vanish."""

    def __init__(self, dag: Any) -> None:
        self.dag = dag
        self.writers: dict[str, list[Any]] | None = None
        self.temporary: set[str] = set()

    def forget(self) -> None:
        """Has the jobs read anew."""
        self.writers = None

    def settled(self, path: str) -> bool:
        """Reports whether a file or folder will stay as it is."""
        if self.writers is None:
            self.writers = defaultdict(list)
            for job in self.dag.needrun_jobs():
                for product in map(os.path.abspath, job.products()):
                    for name in (product, *ancestors(product)):
                        self.writers[name].append(job)
                self.temporary.update(map(os.path.abspath, job.temp_output))
        writers = self.writers.get(path, [])
        while writers and self.dag.finished(writers[-1]):
            writers.pop()
        return not writers and path not in self.temporary


class Mentions:
    """Gathers what one job mentions. Its paths are absolute."""

    def __init__(self, products: Products, declared: Iterable[str], wildcards: dict[str, str]) -> None:
        self.wildcards = wildcards
        self.products = products
        self.declared = set(map(os.path.abspath, declared))
        self.files: set[str] = set()
        self.modules: set[str] = set()
        """The user's Python modules."""
        self.folders: set[str] = set()
        """Those that jobs are writing to, which are made empty."""
        self.programs: set[str] = set()
        """Those from outside the working folder, which need their libraries."""
        self.absolute = False
        """Whether it names any of its files by an absolute path."""
        self.appended: set[str] = set()
        """The names that its Python code appends to."""
        self.words: set[str] = set()
        self.imported: set[str] = set()
        self.texts: set[str] = set()
        """All the strings and sources that were looked at."""
        self.listings: dict[str, list[str]] = {}
        self.scanned: set[str] = set()
        self.cwd = os.getcwd()

    def uses_cloud_clients(self) -> bool:
        """Reports whether it imports one."""
        return not self.imported.isdisjoint(CLOUD_CLIENTS)

    def add_config(self, config: dict[object, object]) -> None:
        """Looks at the settings whose keys it has named."""
        for key, value in config.items():
            if key in self.words:
                if isinstance(value, dict):
                    self.add_config(value)
                else:
                    self.add_value(value)

    def add_input(self, name: str) -> None:
        """Looks for a declared file's indexes, and into it if it is a script."""
        path = os.path.abspath(name)
        self.add_prefix(path)
        for extension in INDEXES:
            self.add_file(os.path.splitext(path)[0] + extension)
        self.scan(path)

    def add_text(self, text: str, folder: str | None = None) -> None:
        """Takes each word of a command or a value as a possible path, from the working folder or from another."""
        if text in self.texts and folder is None:
            return
        self.texts.add(text)
        quoted = (single or double for single, double in QUOTED.findall(text))
        for word in {text, *WORD.findall(text), *quoted}:
            if len(word) <= LONGEST_NAME and "\0" not in word:
                self.words.add(word)
                self.add_word(word, self.cwd)
                if folder is not None:
                    self.add_word(word.lstrip("/"), folder)

    def add_value(self, value: object) -> None:
        """Looks at the strings in a parameter."""
        if isinstance(value, (str, os.PathLike)):
            self.add_text(str(value))
        elif isinstance(value, (dict, list, tuple, set)):
            for part in value.values() if isinstance(value, dict) else value:
                self.add_value(part)

    def add_source(self, source: str, folder: str | None, *, is_python: bool) -> None:
        """Looks through a script that lies in a folder."""
        folder = os.path.abspath(folder or ".")
        if not is_python:
            self.add_text(re.sub(r"(?m)^\s*#.*", "", source), folder)
            return
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError):
            return  # running it will say so
        self.texts.add(source)
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                self.add_text(node.value, folder)
            elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "open":
                self.add_opening([arg.value if isinstance(arg, ast.Constant) else None for arg in node.args])
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    self.add_import(alias.name, folder)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                for alias in node.names:
                    self.add_import(f"{node.module}.{alias.name}", folder)

    def add_opening(self, arguments: list[object]) -> None:
        """Notes a fixed name that open() is given with a mode that appends."""
        if len(arguments) > 1 and isinstance(arguments[0], str) and arguments[1] in APPENDING_MODES:
            self.appended.add(arguments[0])

    def add_import(self, name: str, folder: str | None = None) -> None:
        """Takes a module of the user's, or all of the package that holds it."""
        parts = name.split(".")
        self.imported.add(parts[0])
        for root in [*([folder] if folder else []), *module_folders()]:
            for depth in range(1, len(parts) + 1):  # through folders that have no __init__.py
                path = Path(root, *parts[:depth])
                package = path.rglob("*") if (path / "__init__.py").exists() else ()
                for file in (*package, *path.parent.glob(f"{glob.escape(path.name)}.*")):
                    if file.suffix in (".py", ".so"):
                        self.modules.add(str(file))
                        self.scan(str(file))

    def add_word(self, word: str, folder: str) -> None:
        """Takes what a word names, matches as a glob, or is the stem of, as `idx/ref` is of `idx/ref.1.bt2`."""
        if JOBS_OWN.match(word):
            return
        word = WILDCARD.sub(lambda field: str(self.wildcards.get(field[1], field[0])), word)
        pattern = VARIABLE.sub("*", word)
        if not re.search(r"\w", re.sub(r"\[.*?\]", "", pattern)):
            return  # in most commands ".", "/" and "*" are no paths
        path = os.path.normpath(os.path.join(folder, word))
        if os.path.isabs(word) and not SYSTEM.match(path) and not is_common(path):
            self.absolute |= os.path.lexists(path) or within(path, self.cwd) or self.is_near_files(path)
        self.add_file(path)
        self.add_prefix(path)
        # A glob that starts at the root could take minutes.
        if glob.has_magic(pattern) and not re.match(r"/+[^/]*[*?[]", pattern) and not SYSTEM.match(pattern):
            for match in glob.iglob(os.path.join(glob.escape(folder), pattern)):
                self.add_file(os.path.normpath(match))

    def is_near_files(self, path: str) -> bool:
        """Reports whether a path that does not exist lies in a folder that does, and that not every machine has."""
        folder = next(folder for folder in ancestors(path) if os.path.isdir(folder))
        return folder not in ("/", "/tmp", "/var/tmp")

    def add_prefix(self, path: str) -> None:
        """Takes the files whose names go on from a path with a dot."""
        folder, name = os.path.split(path)
        if folder not in self.listings:
            try:
                self.listings[folder] = [] if SYSTEM.match(folder) else sorted(os.listdir(folder))
            except (OSError, ValueError):
                self.listings[folder] = []
        names = self.listings[folder]
        for found in names[bisect.bisect(names, name + ".") : bisect.bisect(names, name + "/")]:
            if os.path.isfile(os.path.join(folder, found)):
                self.add_file(os.path.join(folder, found))

    def add_file(self, path: str) -> None:
        """Takes a file or a folder, if there is one."""
        if path in self.declared or path in self.files or SYSTEM.match(path) or not os.access(path, os.R_OK):
            return
        if os.path.isdir(path):
            if is_common(path) or within(self.cwd, path) or path == os.path.join(self.cwd, ".snakemake"):
                return
            (self.files if self.products.settled(path) else self.folders).add(path)
        elif not within(path, self.cwd) and is_program(path):
            self.programs.add(path)
        elif os.path.isfile(path) and self.products.settled(path):
            self.files.add(path)
            self.scan(path)

    def scan(self, path: str) -> None:
        """Looks into a file that is sent, if it is a script."""
        if path in self.scanned or not path.endswith(SCRIPTS) or not os.path.isfile(path):
            return
        self.scanned.add(path)
        if os.path.getsize(path) <= LONGEST_SCRIPT:
            source = Path(path).read_text(encoding="utf-8-sig", errors="replace")
            self.add_source(source, os.path.dirname(path), is_python=path.endswith(".py"))
