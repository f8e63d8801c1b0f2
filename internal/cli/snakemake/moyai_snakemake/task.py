"""Runs on a peer, as a script: it calls a run block, or measures a command for a benchmark."""

from __future__ import annotations

import importlib
import marshal
import os
import pickle
import subprocess
import sys
from types import CellType, FunctionType
from typing import Any

# An exit status, which has the job run on the submitter.
CANNOT_LOAD = 75

# Each workflow that a `module` statement names has globals of its own.
namespaces: dict[int, dict[str, Any]] = {}


def make_function(bytecode: bytes, module: str, home: int | None) -> FunctionType:
    """Makes a function whose values are yet to come."""
    namespace = vars(importlib.import_module(module))
    if home is not None:
        namespace = namespaces.setdefault(home, dict(namespace))
    code = marshal.loads(bytecode)
    return FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    """Gives a function its values."""
    used, cells, function.__defaults__, function.__kwdefaults__, attributes = state
    function.__globals__.update(used)
    vars(function).update(attributes)
    for index, cell in enumerate(function.__closure__ or ()):
        cell.cell_contents = cells[index]


class Unpickler(pickle.Unpickler):
    """Finds this file's functions, though it is no package here."""

    def find_class(self, module: str, name: str) -> Any:
        """Looks a name up."""
        return super().find_class(__name__ if module == "moyai_snakemake.task" else module, name)


def load(path: str) -> Any:
    """Reads what pickling.dump wrote."""
    with open(path, "rb") as file:
        unpickler = Unpickler(file)
        sys.path[:1] = map(os.path.abspath, unpickler.load())
        work = unpickler.load()
        while file.peek(1):
            module, values = unpickler.load()
            vars(module).update(values)
    return work


def call(work: dict[str, Any]) -> int:
    """Calls a run block."""
    from snakemake.exceptions import RuleException, print_exception
    from snakemake.executors import run_wrapper
    from snakemake.logging import setup_logger
    from snakemake.shell import shell

    setup_logger(nocolor=True, printshellcmds=work["print_commands"])
    shell.executable(work["shell"])
    shell._process_prefix, shell._process_suffix = work["around"]
    work["arguments"]["resources"].tmpdir = os.environ["TMPDIR"]
    try:
        run_wrapper(**work["arguments"])
    except RuleException as error:
        print_exception(error, work["arguments"]["linemaps"])
        return 1
    return 0


def measure(table: str, repeats: int, command: list[str]) -> int:
    """Runs a command, and writes what it took."""
    from snakemake.benchmark import benchmarked, write_benchmark_records

    records = []
    for _ in range(repeats):
        process = subprocess.Popen(command)
        with benchmarked(process.pid) as record:
            process.wait()
        if process.returncode != 0:
            return 1
        records.append(record)
    write_benchmark_records(records, table)
    return 0


def main(mode: str, path: str, *arguments: str) -> int:
    """Gives the exit status."""
    if mode == "measure":
        return measure(path, int(arguments[0]), list(arguments[1:]))
    try:
        work = load(path)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return CANNOT_LOAD
    return call(work)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
