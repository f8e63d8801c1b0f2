"""Runs inside Snakemake, and hands its jobs to the pool.

The Snakefile is read only on this machine. What travels is the outcome: a
finished command, a script with its values filled in, or a pickled run block.
So a peer cannot come to another view of the workflow for lack of a file.
"""

from __future__ import annotations

from dataclasses import dataclass


class StaysHere(Exception):  # noqa: N818 - it is a decision, not a fault
    """Says why a job would not give the same result on a peer."""


@dataclass(frozen=True)
class Settings:
    """What `submit` tells the driver."""

    run_job: list[str]
    """The command that runs a job on the pool. Its stdin is a socket, for the job and the answer."""
    slots: int
    widest: int
    """The most slots that one peer has. Both are 0 if no peer is online yet."""
    passed: list[str]
    """The variables that `--env` gives every job."""
    cache: str
    """A folder that lasts from run to run."""
    private: str
    """A regular expression for the paths that are sent only if a rule declares them."""
