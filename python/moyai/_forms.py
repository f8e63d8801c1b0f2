"""The forms in which a result's objects travel, where their ordinary pickles cannot be checked.

An array's own pickle sets raw memory and flags, an exception's calls its constructor, and a frozen
distribution's runs source text. A worker writes each as a call to one of the makers here instead.
A maker's arguments come from a worker, so it must be harmless whatever they are.
"""

import copyreg
import pickle
import sys
import uuid
import weakref
from types import MemberDescriptorType
from typing import Any

Reduction = tuple[Any, ...]

# The classes that travelled by value, such as those of __main__. Results name them by token.
_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def token_for(cls: type) -> str:
    if (token := _tokens.get(cls)) is None:
        token = _tokens.setdefault(cls, uuid.uuid4().hex)
        _classes[token] = cls
    return token


def learn_classes(classes: dict[str, type]) -> None:
    for token, cls in classes.items():
        _classes[token], _tokens[cls] = cls, token


def was_sent(cls: type) -> bool:
    return cls in _tokens


def sent_class(token: str) -> type:
    return _classes[token]


def reduction(obj: Any) -> Reduction | None:
    cls = type(obj)
    if issubclass(cls, type):
        return (sent_class, (_tokens[obj],)) if obj in _tokens else None
    if issubclass(cls, BaseException):
        return _reduce_exception(obj)
    if numpy := sys.modules.get("numpy"):
        if issubclass(cls, numpy.ndarray):
            return _reduce_array(numpy, obj)
        if issubclass(cls, numpy.dtype):
            return _reduce_dtype(numpy, obj)
        if cls in (numpy.float64, numpy.int64, numpy.bool_):
            return cls, (obj.item(),)
        if issubclass(cls, numpy.generic):
            return scalar, (numpy.asarray(obj),)
    return _reduce_other(obj, str(cls.__module__).partition(".")[0], cls.__name__)


def _reduce_other(obj: Any, library: str, name: str) -> Reduction | None:
    if (library, name) == ("zoneinfo", "ZoneInfo") and obj.key:
        return type(obj), (obj.key,)
    if library == "scipy" and name in ("rv_continuous_frozen", "rv_discrete_frozen"):
        stats, random = sys.modules["scipy.stats"], sys.modules["numpy.random"]
        if isinstance(vars(stats).get(obj.dist.name), type(obj.dist)):
            state = None if obj.random_state is random.mtrand._rand else obj.random_state
            return distribution, (obj.dist.name, obj.args, obj.kwds, state)
    if library == "pandas" and name in ("ArrowStringArray", "ArrowStringArrayNumpySemantics", "ArrowExtensionArray"):
        return pandas_array, (obj.to_numpy(dtype=object, na_value=None).tolist(), obj.dtype)
    if (library, name) == ("pandas", "ArrowDtype") and not obj.pyarrow_dtype.num_fields:
        return arrow_dtype, (str(obj.pyarrow_dtype),)
    return None


def _builtin_base(cls: type[BaseException]) -> type[BaseException]:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException))


def _reduce_exception(error: BaseException) -> Reduction:
    cls = type(error)
    _, args, *rest = tuple(_builtin_base(cls).__reduce__(error))
    state = dict(rest[0]) if rest and isinstance(rest[0], dict) else {}
    names = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    state.update({name: getattr(error, name) for name in names if hasattr(error, name)})
    if isinstance(error, AttributeError):
        state.pop("args", None)
    return exception, (cls, args), state or None


def exception(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    """Makes an exception without its own constructor, which may do anything, and often takes other arguments."""
    base = _builtin_base(cls)
    error = base.__new__(cls, *args)
    base.__init__(error, *args)
    error.args = error.args or args  # OSError leaves them to a subclass's __init__
    return error


def set_fields(obj: object, fields: dict[str, Any]) -> None:
    """Sets attributes without calling any code of the object's class."""
    for name, value in fields.items():
        field = next((vars(base)[name] for base in type(obj).__mro__ if name in vars(base)), None)
        if isinstance(field, MemberDescriptorType):
            field.__set__(obj, value)
        else:
            vars(obj)[sys.intern(name)] = value


def _reduce_dtype(numpy: Any, dtype: Any) -> Reduction | None:
    if dtype.kind not in "biufcmMOSUV":
        return None
    if dtype.subdtype:
        form = dtype.subdtype
    elif dtype.names is None:
        form = dtype.str
    else:
        fields = [dtype.fields[name] for name in dtype.names]
        form = {"names": dtype.names, "itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
        form |= {"formats": [field[0] for field in fields], "offsets": [field[1] for field in fields]}
        if any(len(field) > 2 for field in fields):
            form["titles"] = [field[2] if len(field) > 2 else None for field in fields]
        if dtype.type is numpy.record:
            form = (numpy.record, form)
    return numpy.dtype, (form, False, False, dict(dtype.metadata)) if dtype.metadata else (form,)


def _reduce_array(numpy: Any, values: Any) -> Reduction | None:
    cls = type(values)
    if cls in (numpy.ndarray, numpy.memmap):
        values = numpy.asarray(values)
        if values.dtype.hasobject and values.dtype.names:
            return record_array, (values.dtype, values.shape, [values[name] for name in values.dtype.names])
        if values.dtype.hasobject:
            return object_array, (values.dtype, values.shape, list(values.flat))
        order = "F" if values.flags.fnc else "C"
        flat = values.ravel(order)
        # A result is the caller's to change, and a buffer that is read-only would arrive so.
        memory = flat if flat.flags.writeable else flat.copy()
        content = pickle.PickleBuffer(memory.view("u1")) if values.nbytes else b""
        return array, (values.dtype, values.shape, order, content)
    masked = sys.modules.get("numpy.ma")
    if masked and cls is masked.MaskedArray:
        return masked_array, (values.data, masked.getmaskarray(values), values._fill_value, values.hardmask)
    if cls.__reduce__ is numpy.ndarray.__reduce__:
        return array_view, (cls, numpy.asarray(values))
    return None


def array(dtype: Any, shape: tuple[int, ...], order: str, content: bytes) -> Any:
    import numpy

    if not content:
        empty = numpy.zeros(shape, dtype)
        if empty.nbytes:
            raise ValueError("an array has no content")
        return empty
    if type(content) not in (bytes, bytearray):
        raise TypeError("an array's content is not bytes")
    # frombuffer refuses a dtype that holds pointers.
    return numpy.frombuffer(content, dtype).reshape(shape, order=order)


def object_array(dtype: Any, shape: tuple[int, ...], items: list[Any]) -> Any:
    import numpy

    values = numpy.empty(len(items), dtype)
    for index, item in enumerate(items):
        values[index] = item
    return values.reshape(shape)


def record_array(dtype: Any, shape: tuple[int, ...], columns: list[Any]) -> Any:
    import numpy

    values = numpy.zeros(shape, dtype)
    for name, column in zip(dtype.names, columns, strict=True):
        values[name] = column
    return values


def masked_array(values: Any, mask: Any, fill_value: Any, hard: bool) -> Any:
    import numpy.ma

    return numpy.ma.MaskedArray(values, mask, fill_value=fill_value, hard_mask=hard)


def array_view(cls: type, values: Any) -> Any:
    import numpy

    return numpy.ndarray.view(values, type=cls)


def scalar(values: Any) -> Any:
    import numpy

    return numpy.ndarray.__getitem__(values, ())


def distribution(name: str, args: tuple[Any, ...], keywords: dict[str, Any], random_state: Any) -> Any:
    import scipy.stats

    family = vars(scipy.stats)[name]
    if not isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise TypeError(f"scipy.stats.{name} is no distribution")
    frozen = family.freeze(*args, **keywords)
    frozen.random_state = random_state
    return frozen


def pandas_array(values: list[Any], dtype: Any) -> Any:
    import pandas

    return pandas.array(values, dtype=dtype)


def arrow_dtype(name: str) -> Any:
    import pandas
    import pyarrow

    if name == "string":  # pandas takes that name for another dtype
        return pandas.ArrowDtype(pyarrow.string())
    return pandas.ArrowDtype.construct_from_string(f"{name}[pyarrow]")
