"""Turns a Snakemake job into one command for the pool, with all that it needs."""

from __future__ import annotations

import inspect
import os
import re
import shlex
import shutil
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Iterator

from snakemake.exceptions import WorkflowError
from snakemake.executors import run_wrapper
from snakemake.io import Resources, is_flagged
from snakemake.shell import shell

from . import Settings, StaysHere, pickling, task
from .capture import PYTHON, catch
from .interpreter import Interpreter, own_environment, travelling
from .mentions import APPEND, SYSTEM, Mentions, Products, within

SCRATCH = ".snakemake/moyai"
# Stands for the task's $TMPDIR in a command until it starts.
TMPDIR = "/moyai-tmpdir"
# Linux takes 128 KiB in one argument.
LONGEST_COMMAND = 60_000
GPU_RESOURCES = ("gpus", "gpu", "nvidia_gpu")

# A task has its own value of these.
TASKS_OWN = re.compile(
    r"PATH|(OLD)?PWD|HOME|USER|LOGNAME|SHELL|SHLVL|TERM|TZ|LANG|_|TE?MP(DIR)?|CONDA_\w+|VIRTUAL_ENV|MOYAI_\w+"
)
NOT_UTF8 = re.compile("[\udc80-\udcff]")
EXPANSION = re.compile(r"\$\{?(\w+)")

FROM_HOME = re.compile(r"""(?:(?<![^\s'"=])~|\$HOME|\$\{HOME\})/([^\s'";|&<>()]+)""")
ASKS_FOR_FOLDER = re.compile(
    r"\b(realpath|readlink|PWD|pwd|abspath|absolute|resolve|getcwd|cwd|getwd|normalizePath|__file__|scriptdir)\b"
)

# Runs commands at once, and fails as soon as one does.
PIPES = """\
trap {remove} EXIT
trap 'exit 1' USR1
mkfifo -- {pipes} || exit
{start}
wait
"""


def members(job: Any) -> list[Any]:
    """Lists the jobs that pipes join, or the one job."""
    return list(job) if job.is_group() else [job]


@dataclass
class Errand:
    """What the pool is asked to do."""

    rule: str
    item: str
    argv: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    """The shell commands in it, whose programs a peer must have."""
    inputs: list[str] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    """They are among the outputs too."""
    folders: list[str] = field(default_factory=list)
    only_outputs: bool = False
    same_paths: bool = False
    cannot_load: int = 0
    """The exit status, if any, by which it says that it has not begun."""
    env: dict[str, str] = field(default_factory=dict)
    software: list[str] = field(default_factory=list)
    cpus: int = 1
    gpus: int = 0
    memory_mb: int = 0
    minutes: int = 0
    asks_for_folder: bool = False
    """Whether it works out absolute paths, which it might write into an output."""
    generated: dict[str, bytes] = field(default_factory=dict)
    """Files that exist only for this job."""

    def request(self) -> dict[str, object]:
        """Gives the form that `submit` reads."""
        request = {
            name: value
            for name, value in vars(self).items()
            if name not in ("generated", "undeclared", "asks_for_folder")
        }
        return {**request, "dir": os.getcwd(), "inputs": [*self.inputs, *self.undeclared, *self.generated]}

    @contextmanager
    def written(self) -> Iterator[None]:
        """Has the generated files on disk for a while."""
        try:
            for name, content in self.generated.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
            yield
        finally:
            for folder in {os.path.dirname(name) for name in self.generated}:
                shutil.rmtree(folder, ignore_errors=True)


class Unprepared:
    """A job that leaves its files alone when Snakemake asks for its arguments."""

    def __init__(self, job: Any) -> None:
        self.job = job

    def __getattr__(self, name: str) -> Any:
        return (lambda: None) if name == "prepare" else getattr(self.job, name)


class Planner:
    """Plans the errands of one workflow. It runs in the scheduler's thread."""

    def __init__(self, settings: Settings, environment: dict[str, str], executor: Any) -> None:
        self.settings = settings
        self.shells_environment = environment
        """As it was before the Snakefile was read."""
        self.executor = executor
        self.workflow = executor.workflow
        self.products = Products(executor.dag)
        self.library_setting = pickling.library_setting(self.workflow)
        self.interpreters: dict[bool, Interpreter] = {}

    def plan(self, job: Any) -> Errand:
        """Changes nothing on disk but for the cache."""
        return Plan(self, job).errand

    def interpreter(self, *, with_cloud_clients: bool) -> Interpreter:
        """Gives the Python for script and run rules."""
        if with_cloud_clients not in self.interpreters:
            self.interpreters[with_cloud_clients] = travelling(
                self.settings.cache, with_cloud_clients=with_cloud_clients
            )
        return self.interpreters[with_cloud_clients]

    def programs(self) -> list[str]:
        """Lists the workflow's own software: what the Snakefile put on the PATH, and Snakemake's environment."""
        before = self.shells_environment.get("PATH", "").split(":")
        folders = [os.path.abspath(folder) for folder in os.environ.get("PATH", "").split(":") if folder not in before]
        folders = [folder for folder in folders if os.path.isdir(folder) and not SYSTEM.match(folder)]
        own = own_environment()
        is_active = own and os.path.realpath(f"{own}/bin") in map(os.path.realpath, before)
        return [*folders, own] if own and is_active else folders


class Plan:
    """Works out one errand."""

    def __init__(self, planner: Planner, job: Any) -> None:
        self.planner, self.workflow = planner, planner.workflow
        self.jobs = jobs = members(job)
        for member in jobs:
            check_kind(member)
        self.scratch = f"{SCRATCH}/{uuid.uuid4().hex}"
        self.interpreter: Interpreter | None = None
        products = [file for member in jobs for file in member.products()]
        self.pipes = [str(file) for file in products if is_flagged(file, "pipe")]
        self.errand = errand = Errand(
            rule="-".join(dict.fromkeys(member.rule.name for member in jobs)),
            item=",".join(f"{name}={value}" for name, value in jobs[0].wildcards_dict.items()),
            inputs=[str(file) for member in jobs for file in member.input if file not in products],
            outputs=[str(file) for file in products if file not in self.pipes],
            logs=[str(file) for member in jobs for file in member.log],
            folders=[os.path.dirname(file) or "." for file in self.pipes],
            only_outputs=all(member.is_shadow for member in jobs),
        )
        self.mentions = Mentions(planner.products, [*errand.inputs, *products], jobs[0].wildcards_dict)
        for name in errand.inputs:
            self.mentions.add_input(name)
        for member in jobs:
            self.mentions.add_value(list(member.params))
        commands = [self.command(member) for member in jobs]
        errand.argv = commands[0] if len(jobs) == 1 else self.joined(commands)
        self.add_files()
        self.add_software()
        self.add_environment()
        self.add_resources(job)

    def generate(self, name: str, content: bytes) -> str:
        """Adds a file, and gives its path."""
        self.errand.generated[f"{self.scratch}/{name}"] = content
        return f"{self.scratch}/{name}"

    def python(self) -> Interpreter:
        """Has Snakemake's Python travel."""
        self.interpreter = self.planner.interpreter(with_cloud_clients=self.mentions.uses_cloud_clients())
        return self.interpreter

    def helper(self, *arguments: str) -> list[str]:
        """Gives the command for task.py."""
        return [self.python().program, self.generate("task.py", Path(task.__file__).read_bytes()), *arguments]

    def command(self, job: Any) -> list[str]:
        """Gives what does one job's work."""
        given = self.planner.executor.job_args_and_prepare(Unprepared(job))
        arguments = dict(zip(inspect.signature(run_wrapper).parameters, given))
        environment, arguments["conda_env"] = arguments["conda_env"], None
        if environment:
            self.errand.software.append(os.path.abspath(environment))
        if job.resources.get("tmpdir") == tempfile.gettempdir():
            tmpdir = TMPDIR if job.is_shell else "/tmp"
            arguments["resources"] = Resources(fromdict={**dict(job.resources.items()), "tmpdir": tmpdir})
        elif tmpdir := job.resources.get("tmpdir"):
            self.errand.folders.append(tmpdir)
        if job.is_run:
            return self.run_block(job, arguments)

        capture = catch({**arguments, "benchmark": None}, self.scratch)
        command = capture.command
        if script := capture.script:
            self.mentions.add_source(script.source, script.folder, is_python=script.is_python)
            self.mentions.add_config(job.rule.run_func.__globals__["config"])
            text = script.filled_in
            if script.is_python:
                python = self.python()
                has_own = environment and os.path.exists(f"{environment}/bin/python")
                program = os.path.abspath(f"{environment}/bin/python") if has_own else python.program
                command, text = command.replace(PYTHON, shlex.quote(program)), script.for_peer(python.packages)
            self.errand.generated[script.path] = text.encode()
        self.mentions.add_text(capture.command)
        if not (script and script.is_python):
            self.errand.scripts.append(command)
        self.errand.env.update(capture.variables)

        argv = self.in_shell(job, capture.shell, command)
        if job.benchmark is None:
            return argv
        if "bench_iteration" in (script.source if script else job.rule.shellcmd):
            raise StaysHere("it uses bench_iteration")
        return self.helper("measure", str(job.benchmark), str(job.benchmark_repeats), *argv)

    def in_shell(self, job: Any, program: str, command: str) -> list[str]:
        """Gives the arguments that run a command."""
        if len(command.encode(errors="replace")) * len(self.jobs) > LONGEST_COMMAND:
            return [program, self.generate(f"{job.jobid}.sh", os.fsencode(command.replace(TMPDIR, "/tmp")))]
        if TMPDIR in command:
            return ["bash", "-c", 'exec "$0" -c "${1//"$2"/"$TMPDIR"}"', program, command, TMPDIR]
        return [program, "-c", command]

    def run_block(self, job: Any, arguments: dict[str, Any]) -> list[str]:
        """Gives the command that calls a run block."""
        if line := self.planner.library_setting:
            raise StaysHere(f"its run block may rely on the Snakefile's `{line}`; move that line into the block")
        rule = job.rule
        arguments["job_rule"] = SimpleNamespace(
            run_func=rule.run_func,
            version=rule.version,
            name=rule.name,
            shellcmd=None,
            script=None,
            wrapper=None,
            cwl=None,
        )
        work = {
            "arguments": arguments,
            "shell": os.path.basename(shell.get_executable()),
            "around": (shell._process_prefix, shell._process_suffix),
            "print_commands": self.workflow.printshellcmds,
        }
        pickled = self.generate("work.pickle", pickling.dump(work, self.mentions))
        self.mentions.add_value(work["around"])
        self.mentions.add_config(rule.run_func.__globals__["config"])
        self.errand.cannot_load = task.CANNOT_LOAD
        return self.helper("call", pickled)

    def joined(self, commands: list[list[str]]) -> list[str]:
        """Gives the command for jobs that pipes join."""
        pipes = shlex.join(self.pipes)
        start = "\n".join(f"{{ {shlex.join(argv)} || kill -USR1 $$; }} &" for argv in commands)
        return ["bash", "-c", PIPES.format(remove=shlex.quote(f"rm -f -- {pipes}"), pipes=pipes, start=start)]

    def add_software(self) -> None:
        """Lists the software in the order of the PATH."""
        folders = self.planner.programs()
        if any(within(os.getcwd(), folder) for folder in folders):
            raise StaysHere("the Snakefile puts the whole working folder on the PATH")
        python = [self.interpreter.folder] if self.interpreter else []
        self.errand.software = list(
            dict.fromkeys([*self.errand.software, *folders, *sorted(self.mentions.programs), *python])
        )

    def add_files(self) -> None:
        """Adds what the job mentions, unless it relies on a file in a way that only this machine allows."""
        errand, mentions = self.errand, self.mentions
        declared = [*errand.inputs, *errand.outputs, *self.pipes]
        for name in declared:
            if NOT_UTF8.search(name):
                raise StaysHere(f"the name {name!a} is not UTF-8")
            if SYSTEM.match(os.path.abspath(name)):
                raise StaysHere(
                    f"{name} lies in a system folder, and a peer has its own; link it into the working folder"
                )
        own = [*errand.outputs, *(value for job in self.jobs for value in job.wildcards_dict.values())]
        for name in sorted(mentions.appended.union(*map(APPEND.findall, errand.scripts))):
            is_own = any(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", name) for part in own if part)
            if not is_own and not name.startswith(("/dev/", "/tmp/", TMPDIR)):
                raise StaysHere(f"it appends to {name}, as other jobs may at the same time")
        for text in mentions.texts:
            for name in FROM_HOME.findall(text):
                if os.path.exists(Path.home() / name):
                    raise StaysHere(f"it uses ~/{name}, and a task has its own home; write the path out")
        errand.undeclared = sorted(
            os.path.relpath(path) for path in (mentions.files | mentions.modules) - mentions.declared
        )
        for name in errand.undeclared:
            if re.search(self.planner.settings.private, name):
                raise StaysHere(f"it mentions {name}, which may be private; to send that, list it under input")
        errand.folders += sorted(os.path.relpath(path) for path in mentions.folders)
        errand.same_paths = mentions.absolute or any(map(os.path.isabs, [*declared, *errand.folders]))
        errand.asks_for_folder = any(map(ASKS_FOR_FOLDER.search, mentions.texts))

    def add_environment(self) -> None:
        """Passes the variables that the Snakefile sets or declares. No other leaves this machine."""
        before = self.planner.shells_environment
        env = self.errand.env
        for name, value in os.environ.items():
            if (name in self.workflow.envvars or before.get(name) != value) and not TASKS_OWN.fullmatch(name):
                env.setdefault(name, value)
        env["PYTHONDONTWRITEBYTECODE"] = "1"  # it would come back from each job
        read = {name for text in self.mentions.texts for name in EXPANSION.findall(text)}
        if any("environ" in text or "getenv" in text for text in self.mentions.texts):
            read |= self.mentions.words
        for name in sorted(read.intersection(before).difference(env, self.planner.settings.passed)):
            if not TASKS_OWN.fullmatch(name):
                raise StaysHere(f"it reads the variable {name}; to send its value, list it under envvars")

    def add_resources(self, job: Any) -> None:
        """Asks for what the job does."""

        def amount(name: str) -> int:
            value = job.resources.get(name) or 0
            if not str(value).isdigit():
                raise WorkflowError(f"the pool needs a whole number for the resource {name}, not {value!r}")
            return int(value)

        errand = self.errand
        errand.cpus = max(1, min(job.threads, self.planner.settings.widest or job.threads))
        errand.gpus = max(map(amount, GPU_RESOURCES))
        errand.memory_mb = amount("mem_mb") or amount("mem_mib")
        errand.minutes = amount("runtime")


def check_kind(job: Any) -> None:
    """Keeps the kinds of rule here that cannot travel."""
    rule = job.rule
    if job.is_notebook or job.is_cwl:
        raise StaysHere("notebook and cwl rules are not sent")
    if str(rule.script or "").endswith((".Rmd", ".rs")):
        raise StaysHere("R Markdown and Rust scripts are not sent")
    if job.is_service or job.dynamic_output or rule.is_handover:
        raise StaysHere("service(), dynamic() and handover rules are not sent")
    if any(file.is_remote and file.should_stay_on_remote for file in (*job.input, *job.output)):
        raise StaysHere("it has a file that stays on remote storage")
    if job.dag.workflow.use_conda and job.conda_env and job.conda_env.is_named:
        raise StaysHere("its conda environment is given by name; give a file that describes it")
