"""Describes the job whose one step is a warm interpreter like the caller's."""

import base64
import datetime
import functools
import importlib.resources
import importlib.util
import io
import json
import os
import re
import sys
import zipfile
from typing import Any

from moyai import _modules

_JOB_KEYS = ("name", "priority", "scorer")
_STEP_KEYS = (
    "cpus",
    "gpus",
    "memory",
    "timeout",
    "retries",
    "where",
    "uses",
    "network",
    "verify",
    "in",
    "env",
    "software",
    "image",
)

# This must run on any Python 3, to say that it is the wrong one. Bytecode from another version can crash it.
_START = """\
import base64, importlib.util, os, sys, tempfile
if importlib.util.MAGIC_NUMBER != {magic!r}:
    sys.exit("moyai: the caller has Python {version}, and this peer ran Python %d.%d (%s). "
             "Send the caller's environment, or name one with the same Python"
             % (sys.version_info[0], sys.version_info[1], sys.executable))
with tempfile.NamedTemporaryFile(suffix=".zip", delete=False) as archive:
    archive.write(base64.b64decode(os.environ.pop("MOYAI_PYTHON_WORKER")))
del os.environ["MOYAI_PYTHON_START"]
sys.path.insert(0, archive.name)
from moyai._worker import serve
serve()
"""


def describe_job(keys: dict[str, Any]) -> tuple[bytes, list[str]]:
    """Returns the job, and the software that travels with it."""
    step = {name.removesuffix("_"): value for name, value in keys.items() if value is not None}
    if unknown := sorted(step.keys() - {*_JOB_KEYS, *_STEP_KEYS}):
        raise TypeError(f"moyai takes no key {unknown[0]!r}; it takes trust, {', '.join(_JOB_KEYS + _STEP_KEYS)}")
    job = {"name": _program_name()} | {name: step.pop(name) for name in _JOB_KEYS if name in step}

    software = _as_list(step.pop("software", None))
    python = next(filter(None, map(_python_in, software)), None)
    if "image" in step or keys.get("software") in ([], ()):
        python = python or "python3"
    elif python is None:
        python, software = os.path.basename(sys.executable), [_modules.environment() or sys.executable, *software]
    if software:
        step["software"] = software
    if "in" in step:
        step["in"] = _as_list(step["in"])

    start = _START.format(magic=importlib.util.MAGIC_NUMBER, version="{}.{}".format(*sys.version_info))
    # Replicas agree only if sets come out in the same order.
    replicas = {"PYTHONHASHSEED": "0", "MOYAI_PYTHON_VERIFIED": "1"} if "verify" in step else {}
    step["env"] = replicas | _variables(step.get("env", {}))
    step["env"] |= {"MOYAI_PYTHON_START": start, "MOYAI_PYTHON_WORKER": _worker_archive()}
    step |= {"name": "python", "run": f'exec {python} -c "$MOYAI_PYTHON_START"'}
    return json.dumps(job | {"steps": [step]}, default=_as_text).encode(), list(map(str, software))


def _program_name() -> str:
    return os.path.basename(getattr(sys.modules.get("__main__"), "__file__", None) or "python")


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike | dict) else list(value or ())


def _as_text(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a step's key cannot hold {value!r}")


def _python_in(software: Any) -> str | None:
    path = os.path.expanduser(software)
    if os.path.exists(os.path.join(path, "bin", "python3")):
        return "python3"
    name = os.path.basename(path)
    return name if re.fullmatch(r"python[\d.]*", name) and not os.path.isdir(path) else None


def _variables(env: Any) -> dict[str, Any]:
    if isinstance(env, dict):
        return env
    variables = {}
    for entry in _as_list(env):
        name, has_value, value = entry.partition("=")
        if not has_value and name not in os.environ:
            raise ValueError(f"env names {name}, which is not set")
        variables[name] = value if has_value else os.environ[name]
    return variables


@functools.cache
def _worker_archive() -> str:
    """This package and cloudpickle, so that a worker needs neither, and has the caller's versions."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for package in ("moyai", "cloudpickle"):
            for file in sorted(importlib.resources.files(package).iterdir(), key=lambda file: file.name):
                if file.name.endswith(".py"):
                    archive.writestr(zipfile.ZipInfo(f"{package}/{file.name}"), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return base64.b64encode(content.getvalue()).decode()
