"""Chooses the Python that travels with script and run rules."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import site
import sys
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path

from snakemake.common import SNAKEMAKE_SEARCHPATH

# Snakemake uses these for remote files, which only this machine handles. Debian's azure alone has 1.2 GB.
CLOUD_CLIENTS = frozenset({"azure", "boto3", "botocore", "uamqp"})


@dataclass(frozen=True)
class Interpreter:
    """An environment that holds Snakemake."""

    folder: str
    packages: str

    @property
    def program(self) -> str:
        """The path to start it by."""
        return os.path.join(self.folder, "bin", "python3")


def is_environment(folder: str) -> bool:
    """Reports whether a folder is a conda or virtual environment."""
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("conda-meta", "pyvenv.cfg"))


def own_environment() -> str | None:
    """Gives the environment that Snakemake is installed in."""
    return sys.prefix if is_environment(sys.prefix) else None


def package_folders() -> list[str]:
    """Lists where this Python has its packages, in the order in which it looks."""
    known = {*site.getsitepackages(), site.getusersitepackages(), SNAKEMAKE_SEARCHPATH}
    return [folder for folder in sys.path if folder in known and os.path.isdir(folder)]


def travelling(cache: str, *, with_cloud_clients: bool) -> Interpreter:
    """Gives Snakemake's environment. The system's Python gets one, made of links to its packages."""
    if own := own_environment():
        return Interpreter(own, SNAKEMAKE_SEARCHPATH)
    unwanted = frozenset() if with_cloud_clients else CLOUD_CLIENTS
    entries: dict[str, Path] = {}
    for folder in package_folders():
        for entry in sorted(Path(folder).iterdir()):
            if re.split(r"[-_.]", entry.name)[0] not in unwanted and entry.name != "__pycache__":
                entries.setdefault(entry.name, entry)

    digest = hashlib.sha256(repr((os.path.realpath(sys.executable), entries)).encode()).hexdigest()
    environment = Path(cache, f"python-{digest[:12]}")
    packages = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    if not environment.exists():
        Path(cache).mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=cache))
        venv.create(draft, symlinks=True)
        for name, entry in entries.items():
            (draft / packages / name).symlink_to(entry)
        try:
            draft.rename(environment)
        except OSError:  # another run was first
            shutil.rmtree(draft)
    return Interpreter(str(environment), str(environment / packages))
