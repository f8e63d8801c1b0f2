"""Results that a dishonest worker could write are refused, and have no effect."""

import collections
import enum
import os
import pathlib
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn import metrics

import moyai
from moyai import _forms, _restricted, _results

EFFECTS = []


def effect(*args):
    EFFECTS.append(args)


class Plain:
    limit = 1


class Opens:
    def __init__(self, *args):
        effect(*args)

    def __new__(cls, *args):
        effect(*args)
        return super().__new__(cls)

    def __call__(self, *args):
        effect(*args)


class Cleans:
    def __del__(self):
        effect()


class Spooled(tempfile.SpooledTemporaryFile):
    pass


class Colour(enum.Enum):
    RED = 1


class LoudError(Exception):
    def __init__(self, *args):
        effect(*args)


class Code(bytes):
    """A piece of a pickle that leaves one object on the stack."""


def code(obj):
    if isinstance(obj, Code):
        return obj
    if type(obj) is tuple:
        return Code(pickle.MARK + b"".join(map(code, obj)) + pickle.TUPLE)
    if type(obj) is dict:
        return Code(pickle.EMPTY_DICT + pickle.MARK + b"".join(code(k) + code(v) for k, v in obj.items()) + b"u")
    whole = pickle.dumps(obj, 5)
    return Code(whole[11 if whole[2:3] == pickle.FRAME else 2 : -1])


def name(module, qualified):
    return Code(code(module) + code(qualified) + pickle.STACK_GLOBAL)


def own(qualified):
    return name(__name__, qualified)


def call(function, *args):
    return Code(function + code(args) + pickle.REDUCE)


def new(cls, *args):
    return Code(cls + code(args) + pickle.NEWOBJ)


def build(obj, state):
    return Code(obj + code(state) + pickle.BUILD)


def load(forged):
    return _restricted.load(pickle.PROTO + b"\x05" + forged + pickle.STOP)


@pytest.fixture(autouse=True)
def no_effects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EFFECTS.clear()
    yield
    assert (EFFECTS, os.listdir(), Plain.limit, Colour.RED.value) == ([], [], 1, 1)


NESTED = pickle.dumps(type("Nested", (), {"__reduce__": lambda _: (effect, ())})())
DTYPE = call(name("numpy", "dtype"), "O")
ARRAY = call(name("moyai._forms", "array"), call(name("numpy", "dtype"), "u1"), (1,), "C", b"x")
FORGED = {
    "a function of the system": call(name("os", "mkdir"), "made"),
    "eval": call(name("builtins", "eval"), "open('made', 'w')"),
    "getattr": call(name("builtins", "getattr"), call(name("pathlib", "Path"), "made"), "touch"),
    "a new class": call(name("builtins", "type"), "A", (), {}),
    "the caller's function": call(own("effect")),
    "the caller's function, held": code((own("effect"),)),
    "the caller's class, held": code((own("Opens"),)),
    "the caller's class, as a factory": build(new(own("Plain")), {"make": own("Opens")}),
    "the caller's constructor": call(own("Opens"), "made"),
    "an exception's constructor": call(own("LoudError"), "made"),
    "a call of an instance": call(new(own("Opens"))),
    "the caller's variable": own("EFFECTS"),
    "a name that the caller imported": call(own("os.mkdir"), "made"),
    "a name that a library imported": call(name("pandas.io.common", "os.mkdir"), "made"),
    "a method of an allowed class": call(name("pathlib", "Path.touch"), call(name("pathlib", "Path"), "made")),
    "a way out through a class": name("pandas", "DataFrame.__init__.__globals__"),
    "a class with a finalizer": new(own("Cleans")),
    "the caller's class on a foreign base": new(own("Spooled")),
    "a foreign class": new(name("subprocess", "Popen")),
    "a change to a class": build(own("Plain"), (None, {"limit": 2})),
    "a change to a class that may be held": build(name("collections", "Counter"), (None, {"limit": 2})),
    "a change to a function": build(name("sklearn.metrics", "r2_score"), {"limit": 2}),
    "a change to a member of an enumeration": build(call(own("Colour"), 1), {"_value_": 2}),
    "a change of class": build(new(own("Plain")), (None, {"__class__": name("collections", "Counter")})),
    "a special attribute, from a constructor": call(name("types", "SimpleNamespace"), {"__array_struct__": 1}),
    "a special key, from a constructor": call(
        name("copyreg", "_reconstructor"), name("sklearn.utils", "Bunch"), name("builtins", "dict"), {"__array__": 1}
    ),
    "a pointer that a Series offers": Code(
        _results.encode_value(pd.Series({"__array_interface__": np.ones(1).__array_interface__}))[2:-1]
    ),
    "a second state": build(build(new(own("Plain")), {}), {}),
    "a module": call(name("cloudpickle.cloudpickle", "subimport"), "os"),
    "numpy as a value": call(name("cloudpickle.cloudpickle", "subimport"), "numpy"),
    "a nested pickle": call(name("pickle", "loads"), NESTED),
    "a pickle read by numpy": call(name("numpy", "load"), "made"),
    "a pickle read by pandas": call(name("pandas", "read_pickle"), "made"),
    "a pickle read by this package": call(name("moyai._worker", "earlier_result"), 0, {}),
    "a class that opens a file": call(name("numpy", "memmap"), "made", "u1", "w+", 0, 1),
    "the same, through __new__": new(name("numpy", "memmap"), "made", "u1", "w+", 0, 1),
    "the same, through pandas": call(
        name("pandas.core.indexes.base", "_new_Index"), name("numpy", "memmap"), {"filename": "made", "mode": "w+"}
    ),
    "the caller's __new__, through scikit-learn": call(name("sklearn.neighbors._kd_tree", "newObj"), own("Opens")),
    "the caller's constructor, through numpy": call(name("numpy.random._pickle", "__bit_generator_ctor"), own("Opens")),
    "the caller's constructor, as an exception": call(name("moyai._forms", "exception"), own("Opens"), ()),
    "a writer of pandas": call(name("pandas", "ExcelWriter"), "made.xlsx"),
    "a state that is run as source": new(name("scipy.stats._continuous_distns", "norm_gen")),
    "a download": call(name("sklearn.datasets", "get_data_home"), "made"),
    "pointers from bytes": new(name("numpy", "recarray"), (1,), DTYPE, b"12345678"),
    "a dtype with forged flags": build(DTYPE, (3, "|", None, None, None, -1, -1, 0)),
    "an array with a forged state": build(ARRAY, (1, (9,), DTYPE, False, [])),
    "a pointer as an attribute": build(new(own("Plain")), {"__array_interface__": {"data": (1, False)}}),
    "a pointer as a key": Code(new(name("sklearn.utils", "Bunch")) + code("__array_interface__") + code({}) + b"s"),
    "a method named by a string": build(new(name("sklearn.metrics._scorer", "_Scorer")), {"_response_method": "eval"}),
    "an append of the worker's choice": Code(build(new(own("Plain")), {"append": new(own("Opens"))}) + code(1) + b"a"),
    "an old way to name": Code(b"cos\nmkdir\n(Vmade\ntR"),
    "an old way to construct": Code(pickle.MARK + own("Opens") + pickle.OBJ),
    "another old way": Code(b"(i" + __name__.encode() + b"\nOpens\n"),
}


@pytest.mark.parametrize("forged", FORGED.values(), ids=FORGED)
def test_refused(forged):
    with pytest.raises(moyai.UntrustedResultError, match="trust=True"):
        load(forged)


def test_the_forgeries_are_real_pickles():
    assert pickle.loads(FORGED["a nested pickle"] + pickle.STOP) is None
    assert EFFECTS.pop() == ()
    assert vars(load(build(new(own("Plain")), {"a": (1, "b")}))) == {"a": (1, "b")}


def test_bytes_do_not_become_pointers():
    with pytest.raises(ValueError, match="OBJECT"):
        load(call(name("moyai._forms", "array"), DTYPE, (1,), "C", b"12345678"))


def test_numpy_calls_nothing_that_it_is_handed():
    made = load(call(name("numpy.random._pickle", "__randomstate_ctor"), "MT19937", new(own("Opens"))))
    assert type(made) is np.random.RandomState


def test_only_a_distribution_is_frozen():
    with pytest.raises(TypeError, match="no distribution"):
        load(call(name("moyai._forms", "distribution"), "test", (), {}, None))


def test_an_instance_is_made_without_the_callers_code():
    assert type(load(new(own("Opens")))) is Opens
    assert type(load(call(name("moyai._forms", "exception"), own("LoudError"), ("a",)))) is LoudError


def test_a_callable_object_is_empty_while_others_load():
    class Looks:
        def __hash__(self):
            EFFECTS.append(dict(vars(self.scorer)))
            return 0

    _forms.token_for(Looks)
    looks = Looks()
    looks.scorer = metrics.get_scorer("r2")
    (got,) = _restricted.load(_results.encode_value({looks}))
    assert [vars(looks.scorer), {}] == EFFECTS
    assert got.scorer._score_func is metrics.r2_score
    EFFECTS.clear()


@pytest.mark.parametrize(
    "module", ["this", "numpy.f2py.__main__", "sklearn.conftest", "pandas.tests", "scipy.datasets"]
)
def test_a_result_imports_nothing_else(module):
    with pytest.raises(moyai.UntrustedResultError):
        load(name(module, "x"))
    assert module not in sys.modules


@pytest.mark.parametrize(
    "value",
    [lambda: 1, effect, Plain, os, collections.defaultdict(Opens), pathlib.Path().touch, subprocess.Popen,
     np.vectorize(abs), pd.DataFrame().to_csv, scipy.stats.norm, np.array([effect]), pd.Series([effect])],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_an_honest_result_that_is_more_than_data(value):
    outcome = _results.encode_value(value)
    with pytest.raises(moyai.UntrustedResultError):
        _results.decode(outcome, _restricted.load)
    assert type(_results.decode(outcome, pickle.loads)[0]) is type(value)


@pytest.mark.parametrize("make", [collections.Counter, collections.OrderedDict, collections.defaultdict])
def test_a_table_of_words_may_hold_any_word(make):
    words = make()
    words["__init__"] = 3
    assert _restricted.load(_results.encode_value(words)) == words


def test_a_traceback_neither_reads_files_nor_drives_the_terminal():
    forged = f'  File "{__file__}", line 1, in f\n\x1b[2J'
    _, error = _results.decode(_results.encode_error(ValueError(), forged), _restricted.load)
    assert str(error.__cause__) == forged.replace("\x1b", r"\x1b")
