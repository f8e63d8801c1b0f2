"""Starts Snakemake with the pool in the place of this machine's cores."""

from __future__ import annotations

import argparse
import os
import sys
from functools import partial
from typing import Any, NoReturn

from . import Settings

# The executor builds on Snakemake's inner parts, so it admits only the range whose ends it has been run with.
OLDEST, NEWEST = (7, 21), (7, 32)

# What a pool counts as while none of its peers is online.
SLOTS_UNKNOWN = 8

ELSEWHERE = "it sends jobs to another system; leave it out"
REFUSED = {
    "cluster": ELSEWHERE,
    "cluster_sync": ELSEWHERE,
    "drmaa": ELSEWHERE,
    "flux": ELSEWHERE,
    "google_lifesciences": ELSEWHERE,
    "kubernetes": ELSEWHERE,
    "slurm": ELSEWHERE,
    "slurm_jobstep": ELSEWHERE,
    "tes": ELSEWHERE,
    "tibanna": ELSEWHERE,
    "immediate_submit": "the pool runs jobs only while Snakemake waits for them; leave it out",
    "no_shared_fs": "outputs always come back to this machine; leave it out",
    "use_singularity": "peers have no container engine; use submit snakemake --image IMAGE",
    "use_envmodules": "peers do not have this machine's modules; use submit snakemake --software PATH",
    "debug": "a peer has no terminal for a debugger; use plain snakemake",
    "edit_notebook": "a notebook is edited on this machine; use plain snakemake",
    "draft_notebook": "a notebook is edited on this machine; use plain snakemake",
    "gui": "it starts jobs of its own; use plain snakemake",
}


def refuse(message: str) -> NoReturn:
    """Ends with the exit status of bad usage."""
    sys.stderr.write(f"submit: {message}\n")
    sys.exit(2)


def check_version() -> None:
    """Refuses a Snakemake whose inner parts may differ."""
    try:
        import snakemake
    except ImportError as error:
        refuse(f"{sys.executable} cannot load Snakemake: {error}")
    version = getattr(snakemake, "__version__", "8 or later")
    numbers = tuple(int(part) for part in version.split(".")[:2] if part.isdigit())
    if not OLDEST <= numbers <= NEWEST:
        refuse(
            f"this is Snakemake {version}, and only 7.21 to 7.32 can use the pool\n"
            "  put one of those first on your PATH, or run all of the workflow on one peer with submit exec"
        )


class Driver:
    """Stands between Snakemake's command line and its engine."""

    def __init__(self, settings: Settings, snakemake: Any) -> None:
        self.settings = settings
        self.make_parser = snakemake.get_argument_parser
        self.engine = snakemake.snakemake
        self.parse_jobs = snakemake.parse_jobs
        self.parse_cores = snakemake.parse_cores
        snakemake.get_argument_parser = self.parser
        snakemake.parse_cores_jobs = self.cores_and_jobs
        snakemake.snakemake = self.run
        self.args = argparse.Namespace()

    def parser(self, *profiles: Any, **named: Any) -> Any:
        """Makes Snakemake's parser, with defaults for the pool. The last one to parse has read the profile."""
        parser = self.make_parser(*profiles, **named)
        for action in parser._actions:
            if action.dest in ("cores", "jobs"):
                action.const = "all"
            elif action.dest == "scheduler" and action.default == "ilp":
                action.default = "greedy"  # the other starts a solver each time that a job ends
        parse = parser.parse_args

        def remember(*args: Any) -> argparse.Namespace:
            self.args = parse(*args)
            return self.args

        parser.parse_args = remember
        return parser

    def cores_and_jobs(self, cores: str | None, jobs: str | None, *_: object) -> tuple[int, int | None]:
        """Reads --cores as on one machine, and --jobs as on a cluster."""
        for name, reason in REFUSED.items():
            if getattr(self.args, name, None) not in (None, False):
                refuse(f"--{name.replace('_', '-')} does not work on the pool: {reason}")
        slots = self.settings.slots or SLOTS_UNKNOWN
        if cores in (None, "all"):
            # A job that waits at each slot hides the time that it takes to start the next.
            # Two cores let a pipe run.
            return max(slots, 2), 2 * slots if jobs in (None, "all") else self.parse_jobs(jobs)
        return self.parse_cores(cores), None if jobs in (None, "all") else self.parse_jobs(jobs)

    def run(self, *args: Any, **named: Any) -> Any:
        """Runs a workflow, whose rules get no more threads than the largest peer has."""
        if self.settings.widest:
            named["max_threads"] = min(named.get("max_threads") or sys.maxsize, self.settings.widest)
        return self.engine(*args, **named)


def main(settings: Settings, arguments: list[str]) -> None:
    """Does what the snakemake command would."""
    check_version()
    import snakemake.scheduler

    from .executor import PoolExecutor

    driver = Driver(settings, snakemake)
    snakemake.scheduler.CPUExecutor = partial(PoolExecutor, settings, dict(os.environ), lambda: driver.args.local_cores)
    sys.argv = ["snakemake", *arguments]
    snakemake.main()
