"""Run Python calls on a Moyai pool.

    with moyai.Executor() as pool:
        squares = list(pool.map(lambda n: n * n, range(100)))

Importing this package also gives joblib a back end named "moyai".
"""

from moyai._errors import Error, UntrustedResultError
from moyai._executor import Executor
from moyai._registration import register_with_joblib as _register_with_joblib
from moyai._variables import watch_imports as _watch_imports

__all__ = ["Error", "Executor", "UntrustedResultError"]

_watch_imports()
_register_with_joblib()
