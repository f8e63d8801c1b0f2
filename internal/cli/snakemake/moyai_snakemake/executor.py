"""Takes the place of Snakemake's executor for this machine."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Callable

from snakemake.exceptions import SpawnedJobError, print_exception
from snakemake.executors import CPUExecutor
from snakemake.logging import logger

from . import Settings, StaysHere
from .errand import Errand, Planner, members

Callback = Callable[[Any], None]

# Each job that is out has a thread and a process here.
MOST_AT_ONCE = 500
MOST_NAMED = 5
TASKS_FOLDER = re.compile(rb"(?<![\w.-])/task(?![\w.-])|/slots/[^/]+/task\b")


def names_tasks_folder(output: str) -> bool:
    """Reports whether the start of a text file holds a path that led somewhere only on a peer."""
    if not os.path.isfile(output):
        return False
    with open(output, "rb") as file:
        start = file.read(1 << 16)
    return b"\0" not in start and TASKS_FOLDER.search(start) is not None


class PoolExecutor(CPUExecutor):
    """Runs jobs on the pool, and leaves those that must stay here to its base class.

    All else stays Snakemake's work: temp(), protected(), touch(), checkpoints, retries and its records.
    """

    def __init__(
        self,
        settings: Settings,
        environment: dict[str, str],
        local_cores: Callable[[], int],
        workflow: Any,
        dag: Any,
        _workers: int,
        **named: Any,
    ) -> None:
        super().__init__(workflow, dag, local_cores(), **named)
        self.settings = settings
        self.planner = Planner(settings, environment, self)
        self.waiters = ThreadPoolExecutor(MOST_AT_ONCE)
        self.said: set[tuple[str, str]] = set()
        self.staying: set[Any] = set()
        """The rules that have turned out not to work on a peer."""
        self.lock = threading.Lock()
        self.waiting: set[socket.socket] = set()
        self.cancelled = False

    def run(self, job: Any, callback: Callback, submit_callback: Callback, error_callback: Callback) -> None:
        """Starts a job, or the jobs that pipes join."""
        errand = None
        try:
            if not any(member.is_local or member.rule in self.staying for member in members(job)):
                errand = self.planner.plan(job)
        except StaysHere as reason:
            self.say_once(job, "stays", f"runs on this machine, since {reason}")
        except Exception as error:
            self._run(job)
            print_exception(error, self.workflow.linemaps)
            self.print_job_error(job)
            error_callback(job)
            return
        if errand is None:
            super().run(job, callback, submit_callback, error_callback)
            return

        self._run(job)
        if errand.undeclared:
            more = len(errand.undeclared) - MOST_NAMED
            names = ", ".join(errand.undeclared[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
            self.say_once(job, "sent", f"is also sent what it mentions without declaring: {names}")
        for member in members(job):
            member.prepare()
            if member.shadow_dir:  # the task's folder serves as one
                shutil.rmtree(member.shadow_dir)
                member.shadow_dir = None
        send = partial(self.send, job, errand)
        future: Future[None] = (
            self.waiters.submit(send) if job.is_group() else self.waiters.submit(self.cached_or_run, job, send)
        )
        future.add_done_callback(partial(self._callback, job, callback, error_callback))

    def get_job_exec_prefix(self, _job: Any) -> str:
        """Lets a run block start here in a folder whose name has a space, which Snakemake 7.21 does not."""
        return f"cd {shlex.quote(self.workflow.workdir_init)}"

    def say_once(self, job: Any, topic: str, text: str) -> None:
        """Tells of the first of a rule's jobs."""
        rules = " and ".join(sorted({member.rule.name for member in members(job)}))
        if (rules, topic) not in self.said:
            self.said.add((rules, topic))
            logger.warning(f"submit: rule {rules} {text}")

    def send(self, job: Any, errand: Errand) -> None:
        """Waits until the job has run, and its files are back."""
        with errand.written():
            answer = self.ask(errand)
        again = answer.get("again")
        if answer.get("ok") and errand.asks_for_folder:
            named = filter(names_tasks_folder, (name for name in errand.outputs if name not in errand.logs))
            again = next((f"it wrote a path that only its peer has into {name}" for name in named), None)
        if self.cancelled:
            raise KeyboardInterrupt
        if again:
            self.staying.update(member.rule for member in members(job))
            self.say_once(job, "stays", f"runs again on this machine, as will its later jobs, since {again}")
            job.remove_existing_output()
            if job.is_group():
                self.run_group_job(job)
            else:
                self.run_single_job(job).result()
        elif not answer.get("ok"):
            self.print_job_error(job)
            raise SpawnedJobError

    def ask(self, errand: Errand) -> dict[str, Any]:
        """Gives submit's answer, or nothing if that has failed and said why."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self.lock:
                if self.cancelled:
                    return {}
                child = subprocess.Popen(self.settings.run_job, stdin=theirs.fileno())
                self.waiting.add(ours)
            with child, suppress(ConnectionError), ours.makefile("rb") as reader:
                try:
                    ours.sendall(json.dumps(errand.request()).encode())
                    return dict(json.loads(reader.readline() or "{}"))
                finally:
                    with self.lock:
                        self.waiting.remove(ours)
        return {}

    def handle_job_success(self, job: Any) -> None:
        """Notes that a checkpoint is about to change which jobs there are."""
        super().handle_job_success(job)
        if job.is_checkpoint:
            self.planner.products.forget()

    def shutdown(self) -> None:
        """Waits for all jobs."""
        self.waiters.shutdown()
        super().shutdown()

    def cancel(self) -> None:
        """Withdraws the jobs that are out."""
        with self.lock:
            self.cancelled = True
            for connection in self.waiting:
                connection.shutdown(socket.SHUT_WR)
        self.shutdown()
