"""Loads a pickle from a worker without running code of the worker's choice.

Checking names is not enough, since a pickle can call whatever it has built and set attributes on whatever it
has named. So each instruction that acts on an object is checked too, which only the unpickler in Python allows.
"""

import collections
import contextlib
import copyreg
import enum
import gc
import io
import pickle
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, NoReturn

from moyai import _allowed, _forms
from moyai._allowed import Use
from moyai._errors import UntrustedResultError

# All that protocol 5 writes. The older instructions have other ways to find and call things.
_INSTRUCTIONS = """PROTO FRAME STOP MARK POP POP_MARK MEMOIZE BINGET LONG_BINGET NONE NEWTRUE NEWFALSE
    BININT BININT1 BININT2 LONG1 LONG4 BINFLOAT SHORT_BINUNICODE BINUNICODE BINUNICODE8
    SHORT_BINBYTES BINBYTES BINBYTES8 BYTEARRAY8 EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 EMPTY_LIST APPEND APPENDS
    EMPTY_DICT SETITEM SETITEMS EMPTY_SET ADDITEMS FROZENSET STACK_GLOBAL REDUCE NEWOBJ NEWOBJ_EX BUILD"""
# scikit-learn calls the methods that these attributes name.
_METHOD_FIELDS = ("response_method", "_response_method", "stack_method", "stack_method_")
_METHODS = (None, "auto", "drop", "predict", "predict_proba", "predict_log_proba", "decision_function")
# Other kinds of dict may show their keys as attributes.
_PLAIN_DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_ARRAY_NAMESPACES = ("numpy", "scipy._lib.array_api_compat.numpy", "scipy._external.array_api_compat.numpy")


def load(content: bytes) -> Any:
    # Most results name nothing, and then there is nothing to call. An extension code would name without asking.
    if not copyreg._extension_cache:  # type: ignore[attr-defined]
        with contextlib.suppress(_NeedsChecks):
            return _NamelessUnpickler(io.BytesIO(content)).load()
    return _CheckedUnpickler(content).load_checked()


def _refuse(what: str) -> NoReturn:
    raise UntrustedResultError(
        f"the result holds {what}, which is more than data, so loading it could let a worker run code here\n"
        "  return plain data instead, or, if you trust every worker in the pool, give trust=True to\n"
        '  moyai.Executor(...) or joblib.parallel_config(backend="moyai", ...)'
    )


def _name_of(obj: Any) -> str:
    if isinstance(obj, ModuleType):
        return obj.__name__
    named = obj if _allowed.is_class(obj) or _allowed.is_function(obj) else type(obj)
    return f"{named.__module__}.{named.__qualname__}"


class _NeedsChecks(Exception):  # noqa: N818
    pass


class _NamelessUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NeedsChecks


class _Name:
    """Stands for a class or function that a pickle may use but not keep. Nothing can call it by mistake."""

    __slots__ = ("__weakref__",)


class _CheckedUnpickler(pickle._Unpickler):
    stack: list[Any]
    memo: dict[int, Any]
    pop_mark: Callable[[], list[Any]]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {}

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self._names: weakref.WeakKeyDictionary[_Name, tuple[Any, Use]] = weakref.WeakKeyDictionary()
        self._built: dict[int, object] = {}
        self._built_last: list[tuple[object, Any]] = []

    def load_checked(self) -> Any:
        value = self.load()
        self._finish_building()
        for held in (self.memo, self.stack, self._built):
            held.clear()
        if self._names:
            gc.collect()
        for named, _ in self._names.values():
            _refuse(f"{_name_of(named)} itself")
        return value

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle"):
            if name == "subimport":
                return self._stand_in(_array_namespace, Use.CALL)
            _refuse("a function or class that was sent by value, such as a lambda")
        found, use = _allowed.look_up(module, name)
        if not use:
            loaded = module in sys.modules
            _refuse(f"{module}.{name}"[:200] + ("" if loaded else " (if that module is yours, import it first)"))
        return found if Use.HOLD in use else self._stand_in(found, use)

    def _stand_in(self, named: Any, use: Use) -> _Name:
        self._names[name := _Name()] = named, use
        return name

    def _resolve(self, obj: Any, wanted: Use) -> tuple[Any, Use]:
        named, use = self._names[obj] if type(obj) is _Name else (obj, _allowed.uses_of(obj))
        if not use & wanted:
            _refuse(f"a call of {_name_of(named)}")
        return named, use

    def load_reduce(self) -> None:
        args = self.stack.pop()
        function, use = self._resolve(self.stack.pop(), Use.CALL | Use.CALL_WITH_CLASS | Use.MAKE)
        if type(args) is not tuple:
            _refuse("arguments that are not a tuple")
        if function is _forms.sent_class:
            cls = function(*args)
            made = self._stand_in(cls, _allowed.uses_of(cls) or _refuse(_name_of(cls)))
        elif function is _array_namespace:
            made = self._stand_in(function(*args), Use.NONE)
        elif Use.CALL_WITH_CLASS in use:
            made = self._call_with_class(function, *args)
        elif function.__name__ in ("__generator_ctor", "__randomstate_ctor"):
            made = function(*args[:1])  # the second is a function to call, and numpy 1 passes only the default
        elif held := [self._names[arg][0] for arg in args if type(arg) is _Name]:
            _refuse(f"{_name_of(held[0])} itself")
        elif Use.CALL in use:
            if isinstance(function, enum.EnumMeta) and len(args) != 1:
                _refuse("a new enumeration")
            if _allowed.is_class(function) and _allowed.defines(function, "__reduce__", "__reduce_ex__"):
                self._finish_building()
            made = function(*args)
        else:
            made = _make_container(function, args)
        self.stack.append(_checked(made))

    def _call_with_class(self, function: Any, first: Any, *args: Any) -> Any:
        if type(first) is str and function.__name__ == "__bit_generator_ctor":
            return function(first)  # numpy 1 gives a key to its own table
        cls, use = self._resolve(first, Use.MAKE | Use.CALL)
        if function is _forms.exception:
            fits = Use.MAKE in use and issubclass(cls, BaseException)
        elif function is _forms.array_view:
            fits = Use.MAKE in use and _allowed.is_array_class(cls)
        elif _allowed.library_of(function) == "copyreg":
            fits = Use.MAKE in use and (args[0] is object or args[0] is dict)
        else:
            fits = _allowed.is_class(cls) and _allowed.library_of(cls) == _allowed.library_of(function)
        if not fits:
            _refuse(f"{_name_of(cls)} as an argument of {_name_of(function)}")
        return function(cls, *args)

    def load_newobj(self) -> None:
        self.stack.append({})
        self.load_newobj_ex()

    def load_newobj_ex(self) -> None:
        keywords, args = self.stack.pop(), self.stack.pop()
        cls, _ = self._resolve(self.stack.pop(), Use.MAKE)
        if type(args) is not tuple or type(keywords) is not dict:
            _refuse("arguments that are not a tuple")
        if issubclass(cls, BaseException) or _allowed.is_array_class(cls):
            _refuse(f"a call of {_name_of(cls)}")
        self.stack.append(_checked(_make(cls, args, keywords)))

    def load_build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        cls: Any = type(target)
        # A class, a function and a module have no such type, so only what this pickle made is changed.
        if Use.MAKE not in _allowed.uses_of(cls) or _allowed.is_array_class(cls) or id(target) in self._built:
            _refuse(f"a change to {_name_of(target)}")
        self._built[id(target)] = target
        if callable(target) and _can_wait_for_state(cls):
            # While it is empty, the libraries' code gains a worker nothing by calling it.
            self._built_last.append((target, state))
            return
        if _allowed.defines(cls, "__setstate__"):
            self._finish_building()  # the caller's code expects whole objects
        self._set_state(target, state)

    def _finish_building(self) -> None:
        while self._built_last:
            self._set_state(*self._built_last.pop())

    def _set_state(self, target: object, state: Any) -> None:
        cls = type(target)
        if type(state) is dict and _allowed.library_of(cls) == "scipy":
            state = {
                name: self._array_namespace(value) if name in ("xp", "_xp") else value for name, value in state.items()
            }
        parts = state if type(state) is tuple else (state,)
        for part in parts:
            if isinstance(part, dict):
                _check_fields(cls, part)
        if hasattr(cls, "__setstate__") and not issubclass(cls, BaseException):
            cls.__setstate__(target, state)
            return
        for part in parts:
            if part is not None:
                _forms.set_fields(target, part if type(part) is dict else _refuse(f"a change to {_name_of(target)}"))

    def _array_namespace(self, value: Any) -> Any:
        is_module = type(value) is _Name and isinstance(self._names[value][0], ModuleType)
        return self._names[value][0] if is_module else value

    def load_append(self) -> None:
        self._extend([self.stack.pop()])

    def load_appends(self) -> None:
        self._extend(self.pop_mark())

    def _extend(self, items: list[Any]) -> None:
        self._container(list, collections.deque).extend(self.stack[-1], items)

    def load_additems(self) -> None:
        items = self.pop_mark()
        self._container(set).update(self.stack[-1], items)

    def load_setitem(self) -> None:
        value, key = self.stack.pop(), self.stack.pop()
        self._set_items([key, value])

    def load_setitems(self) -> None:
        self._set_items(self.pop_mark())

    def _set_items(self, items: list[Any]) -> None:
        base, target = self._container(collections.OrderedDict, dict), self.stack[-1]
        for key, value in zip(items[::2], items[1::2], strict=True):
            if type(target) not in _PLAIN_DICTS:
                _check_key(key)
            base.__setitem__(target, key, value)
        _check_not_pointer(target)

    def _container(self, *kinds: type) -> Any:
        """The built-in type whose methods fill the object on top, in place of any that the object has."""
        cls = type(self.stack[-1])
        return next((kind for kind in kinds if issubclass(cls, kind)), None) or _refuse(f"a change to {_name_of(cls)}")


def _unknown_instruction(_: object) -> NoReturn:
    _refuse("an instruction that no worker writes")


_CheckedUnpickler.dispatch.update(dict.fromkeys(range(256), _unknown_instruction))
for _instruction in _INSTRUCTIONS.split():
    _code = getattr(pickle, _instruction)[0]
    _CheckedUnpickler.dispatch[_code] = getattr(_CheckedUnpickler, pickle._Unpickler.dispatch[_code].__name__)


def _can_wait_for_state(cls: Any) -> bool:
    is_inert = _allowed.library_of(cls) in ("numpy", "scipy")  # their callable classes only compute
    return not is_inert and cls.__hash__ is object.__hash__ and not hasattr(cls, "__setstate__")


def _check_fields(cls: type, fields: dict[Any, Any]) -> None:
    for name, value in fields.items():
        _check_key(name)
        if name in _METHOD_FIELDS and not _allowed.is_own(cls):
            for method in value if type(value) in (list, tuple) else (value,):
                if type(method) not in (str, type(None)) or method not in _METHODS:
                    _refuse(f"a {cls.__name__} that would call an unusual method")


def _checked(made: object) -> object:
    """A constructor can give an object attributes or keys, as well as an instruction can."""
    if not (_allowed.is_class(made) or _allowed.is_function(made) or isinstance(made, enum.Enum)):
        with contextlib.suppress(AttributeError):
            for name in object.__getattribute__(made, "__dict__"):
                if name != "__module__":  # some of pandas's constructors set it
                    _check_key(name)
    if isinstance(made, dict):
        _check_not_pointer(made)
        for key in () if type(made) in _PLAIN_DICTS else dict.keys(made):
            _check_key(key)
    return made


def _check_not_pointer(fields: dict[Any, Any]) -> None:
    """A Series shows its items as attributes, so it could offer numpy such a dict as its __array_interface__."""
    if dict.__contains__(fields, "typestr") and dict.__contains__(fields, "shape"):
        _refuse("a description of memory for numpy")


def _check_key(name: object) -> None:
    """Special attributes change what an object is: numpy takes __array_interface__ for a pointer."""
    if isinstance(name, str) and name[:2] == name[-2:] == "__" and name != "__notes__":
        _refuse(f"an attribute named {name[:200]}")


def _array_namespace(name: str) -> object:
    """Some results of scipy note which array library they came from."""
    return sys.modules[name] if name in _ARRAY_NAMESPACES else _refuse("a module")


def _make(cls: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not _allowed.defines(cls, "__new__"):
        return cls.__new__(cls, *args, **keywords)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return tuple.__new__(cls, args)
    # The caller's own __new__ runs only in a class that says what to give it.
    if _allowed.defines(cls, "__getnewargs__", "__getnewargs_ex__"):
        return cls.__new__(cls, *args, **keywords)
    base = next(base for base in cls.__mro__ if "__new__" in vars(base) and not _allowed.is_own(base))
    return base.__new__(cls, *args, **keywords)


def _make_container(cls: Any, args: tuple[Any, ...]) -> Any:
    """The pickle of a subclass of these asks for its constructor. That of the base class does as well."""
    for base in (collections.OrderedDict, collections.Counter, collections.defaultdict, collections.deque, set):
        if issubclass(cls, base):
            made = base.__new__(cls)
            base.__init__(made, *args)
            return made
    return frozenset.__new__(cls, *args) if issubclass(cls, frozenset) else _refuse(f"a call of {_name_of(cls)}")
