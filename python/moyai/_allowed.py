"""What counts as data: the names that a result may use, and what it may do with each.

Read a class's __new__, __setstate__ and __hash__ before you add it: a worker chooses all that they get.
So it does for a function that a result may hold, since a forged object can have that called.
"""

import contextlib
import enum
import functools
import importlib
import re
import sys
import weakref
from types import BuiltinFunctionType, FunctionType
from typing import Any

from moyai import _forms, _modules


class Use(enum.Flag):
    NONE = 0
    HOLD = enum.auto()  # be a value in the result
    CALL = enum.auto()  # be called with data
    CALL_WITH_CLASS = enum.auto()  # be called with a class of data, and then data
    MAKE = enum.auto()  # have instances made without __init__, and given their state once


def _table(rows: list[tuple[Use, str, str]]) -> list[tuple[Use, re.Pattern[str], re.Pattern[str]]]:
    return [
        (use, re.compile(rf"({module})(\..*)?"), re.compile("|".join(names.split()))) for use, module, names in rows
    ]


# Each row has a use, the modules or packages, and the names in them, as patterns.
_RULES = _table([
    (Use.HOLD, "builtins", "object bool int float complex str bytes bytearray tuple list dict set frozenset"),
    (Use.MAKE, "builtins", "object int float complex str bytes tuple list dict set frozenset"),
    (Use.CALL, "builtins", "object complex bytearray set frozenset range slice"),
    (Use.CALL, "array", "array"),
    (Use.CALL_WITH_CLASS, "array", "_array_reconstructor"),
    (Use.CALL | Use.MAKE | Use.HOLD, "collections", "OrderedDict Counter deque defaultdict"),
    (Use.CALL, "datetime", "date time datetime timedelta timezone"),
    (Use.CALL, "decimal|fractions|zoneinfo|time|os", "Decimal Fraction ZoneInfo struct_time stat_result"),
    (Use.CALL, "pathlib", "(Pure)?(Posix|Windows)?Path"),
    (Use.CALL, "re", "_compile"),
    (Use.CALL | Use.MAKE, "types|argparse|uuid", "SimpleNamespace Namespace UUID"),
    (Use.CALL, "pytz", "_p _UTC FixedOffset"),
    (Use.MAKE, "dateutil", "tzutc tzoffset relativedelta weekday"),
    (Use.CALL_WITH_CLASS, "copyreg", "_reconstructor"),

    (Use.CALL, "moyai._forms", "array (object|record|masked|pandas)_array scalar distribution arrow_dtype sent_class"),
    (Use.CALL_WITH_CLASS, "moyai._forms", "exception array_view"),

    (Use.CALL, "numpy", "dtype _convert_to_stringdtype_kwargs MaskedConstant __(generator|randomstate)_ctor"),
    (Use.CALL_WITH_CLASS, "numpy.random", "__bit_generator_ctor __pyx_unpickle_Seed(less)?Sequence"),
    (Use.MAKE, "numpy.random", "Generator RandomState MT19937 PCG64(DXSM)? Philox SFC64 Seed(less)?Sequence"),
    (Use.MAKE, "numpy", "matrix recarray poly1d Polynomial Chebyshev Legendre Laguerre HermiteE?"),
    (Use.HOLD, "numpy", "(nan)?(mean|median|std|var|sum|a?min|a?max)"),

    (Use.MAKE, "scipy.sparse", "(bsr|coo|csc|csr|dia|dok|lil)_(array|matrix)"),
    (Use.MAKE, "scipy.(optimize|integrate)", "OptimizeResult RootResults OdeResult LbfgsInvHessProduct"),
    (Use.MAKE, "scipy.stats", r"\w+Result ConfidenceInterval _Simple\w+"),
    (Use.MAKE, "scipy.interpolate", """_?PPoly _?BPoly _?BSpline CubicSpline CubicHermiteSpline PchipInterpolator
        Akima1DInterpolator interp1d"""),
    (Use.HOLD, "scipy.interpolate", r"interp1d\._call_\w+"),
    (Use.MAKE, "scipy.spatial", "c?KDTree Rotation"),

    (Use.MAKE, "pandas", r"""DataFrame Series (Single)?BlockManager Categorical
        (Boolean|Integer|Floating|String|Datetime|Timedelta|Period|Interval|Sparse|NumpyExtension|Pandas)Array
        (Boolean|U?Int\d+|Float\d+|String|Categorical|DatetimeTZ|Period|Interval|Sparse|NumpyE)Dtype
        DateOffset RelativeDeltaOffset"""),
    (Use.MAKE | Use.HOLD, "pandas", "(Range|Multi|Datetime|Timedelta|Period|Interval|Categorical)?Index"),
    (Use.CALL, "pandas", """BlockManager _unpickle_block new_block IntIndex BlockIndex Interval Period StringDtype
        PeriodDtype _unpickle_timestamp _timedelta_unpickle _?_nat_unpickle"""),
    (Use.CALL, "pandas._libs.tslibs.offsets", r"[A-Z]\w+"),
    (Use.CALL_WITH_CLASS, "pandas", "_new_(Datetime|Interval)?Index __pyx_unpickle_(NDArrayBacked|IntervalMixin)"),

    (Use.MAKE, "sklearn", """Bunch _(Curve|Passthrough|Multimetric|Predict|Proba|Threshold)?Scorer
        _CalibratedClassifier _CFNode _CFSubcluster _BisectingTree TreePredictor (Adam|SGD)Optimizer KDTree BallTree
        (Method)?MetadataRequest _RemainderColsList make_column_selector Parameter(Grid|Sampler)
        _SubsampleMetaSplitter"""),
    (Use.MAKE, "sklearn.(gaussian_process.kernels|model_selection._split|ensemble._gb_losses)", r"_?[A-Z]\w+"),
    (Use.MAKE | Use.CALL, "sklearn._loss|_loss|sklearn.linear_model._sgd_fast", r"[A-Z]\w+"),
    (Use.MAKE | Use.CALL, "sklearn.tree._tree", "Tree"),
    (Use.MAKE, "sklearn.metrics._dist_metrics", r"\w+Distance(32|64)?"),
    (Use.CALL_WITH_CLASS, "sklearn|_loss", r"newObj __pyx_unpickle_\w+"),
    (Use.HOLD, "sklearn.metrics.(_classification|_regression|_ranking|cluster)", r"[a-z]\w+"),
    (Use.HOLD, "sklearn.metrics._scorer", "(positive|negative)_likelihood_ratio"),
    (Use.HOLD, "sklearn.feature_selection", "f_classif f_regression r_regression chi2 mutual_info_[a-z]+"),
    (Use.HOLD, "sklearn.cluster._kmeans", "_kmeans_single_(lloyd|elkan)"),
])  # fmt: skip

# Importing runs code, so a result can cause only these to be imported. Others count if they are loaded already.
_IMPORTABLE = re.compile(
    r"""array|argparse|collections|datetime|decimal|fractions|pathlib(\._local)?|uuid|zoneinfo|json\.decoder|subprocess
    |pytz|dateutil\.(tz\.tz|relativedelta|_common)|numpy|pandas
    |(numpy\.(_?core|exceptions|lib|linalg|ma|polynomial|random)
      |scipy\.(integrate|interpolate|optimize|sparse|spatial|special|stats)
      |pandas\.(_libs|arrays|core|errors)
      |sklearn\.(?!experimental|externals|_build_utils|datasets)\w+
    )(\.\w+)*""",
    re.VERBOSE,
)
_NOT_LIBRARY_CODE = re.compile(r"test|__main__|setup|_precompute|generate|estimator_checks")
_LIBRARIES = {"numpy", "scipy", "pandas", "sklearn"}
# Base classes from these add behaviour, but no state and nothing that runs while a result loads.
_PLAIN_BASES = re.compile(r"(abc|typing|collections\.abc|_collections_abc|numbers|enum)\.\w+|sklearn\..*\.\w+Mixin")
_SINGLETONS = {
    ("builtins", "Ellipsis"),
    ("builtins", "NotImplemented"),
    ("pandas", "NA"),
    ("pandas._libs.missing", "NA"),
}

_own_classes: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()
_class_uses: weakref.WeakKeyDictionary[type, Use] = weakref.WeakKeyDictionary()


def look_up(module_name: str, name: str) -> tuple[Any, Use]:
    """Finds a name without running the code of any module or class that may not be trusted with it."""
    if _IMPORTABLE.fullmatch(module_name) and not _NOT_LIBRARY_CODE.search(module_name):
        with contextlib.suppress(ImportError):
            importlib.import_module(module_name)
    found: Any = sys.modules.get(module_name)
    for depth, part in enumerate(name.split(".")):
        if found is None or (depth and not is_class(found)):
            return None, Use.NONE
        found = vars(found).get(part)
    if (module_name, name) in _SINGLETONS:
        return found, Use.HOLD
    return found, uses_of(found)


def is_class(obj: object) -> bool:
    return issubclass(type(obj), type)


def is_function(obj: object) -> bool:
    cls = type(obj)
    compiled = ("cython_function_or_method", "_ArrayFunctionDispatcher")
    return cls in (FunctionType, BuiltinFunctionType) or cls.__name__ in compiled


def uses_of(obj: Any) -> Use:
    """Goes by where an object was defined, and not by the name that it was reached under."""
    if is_class(obj):
        if (use := _class_uses.get(obj)) is None:
            use = _class_uses[obj] = _uses_of_class(obj)
        return use
    if _is(type(obj), "numpy", "ufunc"):
        return Use.HOLD
    return _listed(obj) if is_function(obj) else Use.NONE


def _listed(obj: Any) -> Use:
    return _uses_of_name(str(obj.__module__), obj.__qualname__)


@functools.cache
def _uses_of_name(module: str, name: str) -> Use:
    found = Use.NONE
    for use, modules, names in _RULES:
        if modules.fullmatch(module) and names.fullmatch(name):
            found |= use
    return found


def _is(cls: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and base in cls.__mro__


def library_of(obj: Any) -> str:
    top = str(obj.__module__).partition(".")[0]
    return "sklearn" if top == "_loss" else top  # that extension does not know its package


def is_own(cls: type) -> bool:
    if (own := _own_classes.get(cls)) is None:
        library = library_of(cls)
        own = _own_classes[cls] = library not in _LIBRARIES and _modules.is_own(library)
    return own or (_forms.was_sent(cls) and library_of(cls) not in _LIBRARIES)


def defines(cls: type, *methods: str) -> bool:
    """Whether the caller's own code gives a class one of these methods."""
    return any(method in vars(base) and is_own(base) for base in cls.__mro__ for method in methods)


def _uses_of_class(cls: type) -> Use:
    if hasattr(cls, "__del__") or issubclass(cls, type):
        return Use.NONE  # a finalizer would act on state that a worker chose
    library, own = library_of(cls), is_own(cls)
    if issubclass(cls, BaseException):
        others = [base for base in cls.__mro__ if not issubclass(base, BaseException)]
        return Use.MAKE if all(is_own(base) or _is_plain(base) for base in others) else Use.NONE
    if issubclass(cls, enum.Enum):
        is_known = own or library in _LIBRARIES or library in sys.stdlib_module_names
        return Use.CALL if is_known and cls.__members__ else Use.NONE
    if own:
        return _uses_of_own_class(cls)
    if library == "numpy" and _is(cls, "numpy", "generic"):
        return Use.HOLD | Use.CALL
    if library == "sklearn" and _is(cls, "sklearn.base", "BaseEstimator"):
        return Use.NONE if _NOT_LIBRARY_CODE.search(cls.__module__) else Use.MAKE
    if library in _LIBRARIES and issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Use.MAKE
    return _listed(cls)


def _is_plain(base: type) -> bool:
    return base is object or _PLAIN_BASES.fullmatch(f"{base.__module__}.{base.__qualname__}") is not None


def _uses_of_own_class(cls: type) -> Use:
    foreign = [base for base in cls.__mro__ if not is_own(base)]
    data = [base for base in foreign if Use.MAKE in uses_of(base) or _is_ndarray(base)]
    inherited = {inner for base in data for inner in base.__mro__}
    if not all(base in inherited or _is_plain(base) for base in foreign):
        return Use.NONE
    # A class asks for its constructor to be called by having a __reduce__ of its own.
    return Use.MAKE | Use.CALL if defines(cls, "__reduce__", "__reduce_ex__") else Use.MAKE


def _is_ndarray(cls: type) -> bool:
    return (cls.__module__, cls.__name__) == ("numpy", "ndarray")


def is_array_class(cls: type) -> bool:
    return _is(cls, "numpy", "ndarray")
