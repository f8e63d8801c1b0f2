"""A call's outcome as bytes: written on a worker, and read by the caller or by a later call.

It is a pickle of the value, or else one of an exception with RAISED after it. An exception is its traceback
and a list of pickles, from the most exact to the plainest, of which the reader takes the first that loads.
"""

import contextlib
import io
import linecache
import pickle
import re
from collections.abc import Callable, Container
from types import SimpleNamespace
from typing import Any

import cloudpickle

from moyai import _forms
from moyai._errors import Error, RemoteError

RAISED = b"!"  # a pickle ends with "."
_ATOMS = frozenset({type(None), bool, int, float, str})
_FRAME = re.compile(r'^([ |]*)File "(.+)", line (\d+), in .*\n(?!\1  \S)', re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if obj is SimpleNamespace:  # cloudpickle would name it through a function of its own
            return NotImplemented
        return _forms.reduction(obj) or super().reducer_override(obj)


def encode_value(value: Any) -> bytes:
    if type(value) in _ATOMS:
        return pickle.dumps(value, 5)
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()


def encode_error(error: BaseException, traceback: str) -> bytes:
    try:
        message = str(error)
    except Exception:
        message = ""
    cls, forms = type(error), []
    with contextlib.suppress(Exception):
        forms.append(encode_value(error))
    for base in cls.__mro__:
        if issubclass(base, BaseException):
            with contextlib.suppress(Exception):
                text = message if base is cls else f"{cls.__name__}: {message}"
                plain = _forms.exception(base, (text,))
                if message in str(plain) or base is KeyError:  # its __str__ may need the attributes
                    forms.append(encode_value(plain))
    return pickle.dumps((traceback, forms), 5) + RAISED


def decode(
    outcome: bytes, load: Callable[[bytes], Any], sources: Container[str] = ()
) -> tuple[Any, BaseException | None]:
    """Returns a value, or an exception. The traceback gains lines from the files that `sources` names."""
    if not outcome.endswith(RAISED):
        return load(outcome), None
    traceback, forms = load(outcome)
    error: BaseException = Error("the call raised an exception that cannot be loaded here")
    for form in forms:
        with contextlib.suppress(Exception):
            if isinstance(loaded := load(form), BaseException):
                error = loaded
                break

    def add_line(frame: re.Match[str]) -> str:
        line = linecache.getline(frame[2], int(frame[3])).strip() if frame[2] in sources else ""
        return f"{frame[0]}{frame[1]}  {line}\n" if line else frame[0]

    error.__cause__ = RemoteError(printable(_FRAME.sub(add_line, traceback)).rstrip())
    return None, error


def printable(text: str) -> str:
    """Spells out control characters, so that a worker's text cannot drive a terminal."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], re.sub(r"\r\n?", "\n", text))
