"""Gives a worker's modules, for the length of a call, the variables that the caller has changed in its own."""

import contextlib
import functools
import importlib
from typing import Any

_ABSENT = object()


class Overrides:
    def __init__(
        self, values: dict[tuple[str, ...], Any] | None = None, missing: dict[tuple[str, ...], str] | None = None
    ) -> None:
        """A path is a module's name and then attributes. `missing` says why some could not travel."""
        self._missing = missing or {}
        self._values = (values or {}) | dict.fromkeys(self._missing, _ABSENT)
        self._unimportable: set[str] = set()
        self._replaced: list[tuple[tuple[str, ...], Any, Any]] = []

    def apply(self) -> None:
        owners = {path: self._owner(path) for path in self._values}
        for path, owner in owners.items():
            if owner is not None:
                self._replaced.append((path, owner, _swap(owner, path[-1], self._values[path])))

    def undo(self) -> None:
        while self._replaced:
            path, owner, original = self._replaced.pop()
            self._values[path] = _swap(owner, path[-1], original)

    def _owner(self, path: tuple[str, ...]) -> Any:
        if path[0] not in self._unimportable:
            try:
                module: Any = importlib.import_module(path[0])
            except Exception:  # then a call that needs it fails too
                self._unimportable.add(path[0])
            else:
                return functools.reduce(lambda owner, name: getattr(owner, name, None), path[1:-1], module)
        return None

    def explain(self, error: BaseException) -> str:
        return "".join(
            f"moyai: {'.'.join(path)} has changed since it was imported, and cannot travel: {why}\n"
            "  if each worker should make its own, begin its name with _\n"
            for path, why in self._missing.items()
            if isinstance(error, NameError | AttributeError) and error.name == path[-1]
        )


def _swap(owner: Any, name: str, value: Any) -> Any:
    is_default = name in ("__defaults__", "__kwdefaults__")
    before = getattr(owner, name) if is_default else vars(owner).get(name, _ABSENT)
    if value is not _ABSENT:
        setattr(owner, name, value)
    else:
        with contextlib.suppress(AttributeError):
            delattr(owner, name)
    return before
