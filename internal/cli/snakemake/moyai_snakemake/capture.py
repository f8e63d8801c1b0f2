"""Has Snakemake get a shell or script rule ready, and catches the command as it is about to start."""

from __future__ import annotations

import importlib
import os
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake.common import SNAKEMAKE_SEARCHPATH
from snakemake.executors import run_wrapper

# The package has other things under these names.
shell_module: Any = importlib.import_module("snakemake.shell")
script_module: Any = importlib.import_module("snakemake.script")

END_OF_PREAMBLE = "\n######## snakemake preamble end"
# Stands for the interpreter in the command of a Python script, since the script decides which packages it needs.
PYTHON = "moyai-python"
# The pool sets the others.
THREAD_COUNTS = ("GOTO_NUM_THREADS", "NUMEXPR_NUM_THREADS")


@dataclass
class Script:
    """The file of a script or wrapper rule."""

    file: str | None
    """Where it lies, unless it was downloaded."""
    source: str
    is_python: bool
    filled_in: str
    """The source, led by the job's values."""
    path: str
    """Where the command expects that."""

    @property
    def folder(self) -> str | None:
        """The folder of its file."""
        return self.file and (os.path.dirname(self.file) or ".")

    def for_peer(self, packages: str) -> str:
        """Has a Python script find Snakemake, and its own folder wherever the task's is. It adds no line."""
        text = self.filled_in.replace(f"sys.path.extend([{SNAKEMAKE_SEARCHPATH!r}", f"sys.path.extend([{packages!r}", 1)
        if self.file is None:
            return text
        absolute = "__import__('os').path.abspath"
        paths = (
            f" snakemake.scriptdir = sys.path[-1] = {absolute}({self.folder!r}); __file__ = {absolute}({self.file!r})"
        )
        return text.replace(END_OF_PREAMBLE, paths + END_OF_PREAMBLE, 1)


@dataclass
class Capture:
    """One job's command."""

    scratch: str
    """The folder for its script."""
    shell: str = ""
    command: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that Snakemake sets for it."""
    script: Script | None = None


catching = threading.local()
execute_script = script_module.ScriptBase._execute_cmd


def catch(arguments: dict[str, Any], scratch: str) -> Capture:
    """Takes the arguments of Snakemake's run_wrapper. Other threads start their commands as usual meanwhile."""
    capture = catching.capture = Capture(scratch)
    try:
        run_wrapper(**arguments)
    finally:
        catching.capture = None
    return capture


def start_process(command: str, **named: Any) -> Any:
    """Stands in for Popen."""
    capture: Capture | None = getattr(catching, "capture", None)
    if capture is None:
        return subprocess.Popen(command, **named)
    capture.shell, capture.command = os.path.basename(named.get("executable") or "sh"), command
    capture.variables = {name: value for name, value in named["env"].items() if name in THREAD_COUNTS}
    # Snakemake has put a long command into a file.
    if command.startswith('"') and command.endswith('/script.sh"'):
        capture.command = Path(command[:-1].split('" "', 1)[1]).read_text()
    return SimpleNamespace(wait=lambda: 0)


def start_script(script: Any, command: str, **named: Any) -> Any:
    """Takes a copy of the script that Snakemake has written, and points the command to it."""
    capture: Capture | None = getattr(catching, "capture", None)
    if capture is not None:
        file = os.path.relpath(script.local_path) if script.is_local else None
        filled_in = Path(named["fname"]).read_bytes().decode()
        if is_python := "py_exec" in named:
            named["py_exec"] = PYTHON
        # The prefix keeps a script from hiding a module of the same name.
        named["fname"] = f"{capture.scratch}/{script.jobid}.{script.path.get_filename()}"
        capture.script = Script(file, script.source, is_python, filled_in, named["fname"])
    return execute_script(script, command, **named)


shell_module.sp = SimpleNamespace(**{**vars(subprocess), "Popen": start_process})
script_module.ScriptBase._execute_cmd = start_script
