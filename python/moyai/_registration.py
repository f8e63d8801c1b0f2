"""Registers the joblib back end, without importing joblib for a program that has no use for it."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def register_with_joblib() -> None:
    if joblib := sys.modules.get("joblib"):
        _register(joblib)
    else:
        sys.meta_path.insert(0, _JoblibWatcher())


def _register(joblib: ModuleType) -> None:
    def backend(**options: Any) -> object:
        from moyai._joblib import Backend

        return Backend(**options)

    joblib.register_parallel_backend("moyai", backend)


class _JoblibWatcher:
    """An import hook that leaves the finding to the others, and acts once joblib has loaded."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "joblib" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        load = spec.loader.exec_module

        def load_and_register(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:  # one loader may serve a whole archive
                _register(module)

        spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec
