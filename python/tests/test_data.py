"""What a worker returns as data comes back whole, with no trust given."""

import argparse
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import http
import json
import os
import pathlib
import pickle
import re
import subprocess
import types
import typing
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow
import pytest
from scipy import integrate, interpolate, optimize, sparse, spatial, stats
from sklearn import base, compose, ensemble, feature_selection, linear_model, model_selection, pipeline, preprocessing
from sklearn.utils import all_estimators
from sklearn.utils._test_common.instance_generator import _construct_instances

from moyai import _restricted, _results

X = np.random.default_rng(0).random((40, 4))
Y = np.arange(40) % 2


def returned(value):
    outcome = _results.encode_value(value)
    pickle.loads(outcome)  # as a later call reads it
    return _results.decode(outcome, _restricted.load)[0]


def raised(error):
    return _results.decode(_results.encode_error(error, "trace"), _restricted.load)[1]


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: int


@dataclasses.dataclass
class Generic(typing.Generic[typing.AnyStr]):
    x: object

    class Inner(enum.IntFlag):
        A = 1
        B = 2


class Pair(typing.NamedTuple):
    left: int
    right: str = "r"


class Ordered(collections.OrderedDict):
    pass


class Tags(frozenset):
    pass


class Rows(list):
    pass


class Metres(float):
    pass


@dataclasses.dataclass
class Rebuilt:
    x: int

    def __reduce__(self):
        return Rebuilt, (self.x,)


@dataclasses.dataclass
class Scale:
    by: int

    def __call__(self, x):
        return x * self.by


class Halver(base.TransformerMixin, base.BaseEstimator):
    def fit(self, x, y=None):
        self.mean_ = x.mean()
        return self

    def transform(self, x):
        return x / 2


class Signal(np.ndarray):
    pass


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
PLAIN = [
    None, 2**200, 1j, "é\udce9", b"b", bytearray(b"b"), (1, [2, {3: {4}}]), frozenset({1}), range(5), slice(1, 2), ...,
    datetime.datetime(2020, 1, 2, tzinfo=PARIS), datetime.datetime.now(datetime.timezone.utc), datetime.date.min,
    datetime.time(3), datetime.timedelta(1), decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=7),
    pathlib.Path("a/b"), re.compile("a+", re.I), collections.OrderedDict(a=1), collections.Counter("aab"),
    collections.deque([1], 3), collections.defaultdict(list, a=[1]), types.SimpleNamespace(a=1),
    argparse.Namespace(a=1), array.array("d", [1]), os.stat("/"), http.HTTPStatus.OK, float, {Frozen(1): 2},
    Generic(Frozen(1)), Generic.Inner.A | Generic.Inner.B, Pair(1), Ordered(a=1), Tags("a"), Rows([1]), Metres(2),
    Rebuilt(1), Scale(2), np.float64(1), np.float32(2), np.bool_(True), np.str_("a"), np.datetime64("2020-01"),
    np.dtype(">i4"), np.dtype([(("title", "a"), "i1"), ("b", "f8", (2,))], align=True), np.float32, np.log1p,
    np.polynomial.Polynomial([1, 2]), pd.Timestamp("2020", tz="Europe/Paris"), pd.Timedelta(1), pd.Period("2020"),
    pd.Interval(0, 1), pd.DateOffset(days=1), pd.offsets.CustomBusinessDay(),
]  # fmt: skip


@pytest.mark.parametrize("value", PLAIN, ids=lambda value: type(value).__name__)
def test_plain_values(value):
    got = returned(value)
    assert type(got) is type(value)
    assert got == value


RECORDS = np.array([(1, 2.0), (3, 4.0)], dtype=[("a", "i4"), ("b", "f8")])
ARRAYS = [
    X, X.T, X[::2, 1:], X[:0], np.array(3), np.broadcast_to(1, (2, 3)), X.astype(">f2"), np.array(["ab", ""]),
    np.array([b""], "S0"), np.array([1, 2], "M8[s]"), np.array(["a"], "T"), np.array([[None, [1]], ["a", 1.5]], "O"),
    RECORDS, RECORDS.view(np.recarray), RECORDS.astype([("a", "O"), ("b", "f8")]), X.view(Signal), X.view(np.matrix),
    np.ma.masked_greater(X, 0.5), np.ma.MaskedArray(np.array([None, "a"]), [True, False]), RECORDS[0],
]  # fmt: skip


@pytest.mark.parametrize("values", ARRAYS, ids=lambda values: f"{type(values).__name__}-{values.dtype}")
def test_arrays(values):
    got = returned(values)
    assert (type(got), got.dtype, got.shape, got.tolist()) == (
        type(values),
        values.dtype,
        values.shape,
        values.tolist(),
    )
    assert got.flags.writeable or not got.shape


def test_objects_keep_their_identity_and_cycles():
    node = Generic(None)
    node.x = [node, X, X]
    got = returned(node)
    assert got.x[0] is got
    assert got.x[1] is got.x[2]


def test_random_generators_go_on_where_they_were():
    for generator in (np.random.default_rng(1), np.random.RandomState(1)):
        generator.random()
        assert returned(generator).random() == generator.random()


def test_pandas():
    times = pd.date_range("2020", periods=3, tz="Europe/Paris")
    columns = {
        "int": [1, 2, 3], "text": ["a", None, "c"], "category": pd.Categorical(list("aab")), "time": times,
        "span": times - times, "period": pd.period_range("2020", periods=3, freq="M"), "bin": pd.interval_range(0, 3),
        "nullable": pd.array([1, None, 2]), "flag": pd.array([True, None, False]), "any": [pd.NA, pd.NaT, Frozen(1)],
        "sparse": pd.arrays.SparseArray([0, 0, 1]), "python text": pd.array(["a", None, "c"], "string[python]"),
    }  # fmt: skip
    frame = pd.DataFrame(columns, index=times)
    for each in (frame, frame.reset_index(), frame.set_index(["int", "text"]), frame.iloc[:0]):
        pd.testing.assert_frame_equal(returned(each), each)
    for name in frame:
        pd.testing.assert_series_equal(returned(frame[name]), frame[name])
        pd.testing.assert_index_equal(returned(pd.Index(frame[name])), pd.Index(frame[name]))


def test_pandas_on_arrow():
    columns = {
        "string[pyarrow]": "a", "int64[pyarrow]": 2**62 + 1, "double[pyarrow]": 0.5, "bool[pyarrow]": True,
        "timestamp[ns, tz=UTC][pyarrow]": pd.Timestamp(1, tz="UTC"), pd.ArrowDtype(pyarrow.string()): "a",
    }  # fmt: skip
    for dtype, value in columns.items():
        column = pd.Series([value, None], dtype=dtype)
        pd.testing.assert_series_equal(returned(column), column, check_exact=True)


@pytest.mark.parametrize("layout", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
def test_sparse_matrices(layout):
    for kind in ("array", "matrix"):
        matrix = getattr(sparse, f"{layout}_{kind}")(X)
        assert type(returned(matrix)) is type(matrix)
        assert (returned(matrix).toarray() == X).all()


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: optimize.minimize(lambda x: x @ x, [1, 2], method="L-BFGS-B"), lambda r: r.hess_inv.todense()),
        (lambda: optimize.root_scalar(lambda x: x, bracket=(-1, 2)), lambda r: r.root),
        (lambda: integrate.solve_ivp(lambda t, y: y, (0, 1), [1]), lambda r: r.y),
        (lambda: stats.ttest_ind(X[0], X[1]), lambda r: r.confidence_interval()),
        (lambda: stats.pearsonr(X[0], X[1]), lambda r: r.pvalue),
        (lambda: stats.linregress(X[0], X[1]), lambda r: r.intercept_stderr),
        (lambda: stats.binomtest(3, 9), lambda r: r.proportion_ci()),
        (lambda: stats.bootstrap((X[:, 0],), np.mean, n_resamples=20), lambda r: r.confidence_interval),
        (lambda: stats.loguniform(1, 10), lambda r: r.mean()),
        (lambda: interpolate.CubicSpline([0, 1, 2], [0, 1, 0]), lambda r: r(0.5)),
        (lambda: interpolate.make_interp_spline(range(5), range(5)), lambda r: r(0.5)),
        (lambda: interpolate.interp1d([0, 1], [0, 1]), lambda r: r(0.5)),
        (lambda: spatial.KDTree(X), lambda r: r.query(X[3])),
        (lambda: spatial.transform.Rotation.from_euler("x", 1), lambda r: r.as_matrix()),
        (lambda: np.linalg.svd(X), lambda r: r.S),
    ],
)
def test_results_of_scipy(make, use):
    result = make()
    np.testing.assert_array_equal(use(returned(result)), use(result))


def fitted(cls):
    for data in ((X, Y), (X, np.c_[Y, Y]), (X[:, 0], Y), (["aa bb", "cc"],), ([{"a": 1}],), (Y,), (X @ X.T,)):
        try:
            return next(_construct_instances(cls)).fit(*data)
        except BaseException:  # other data may suit it, and scikit-learn's own tests skip a few
            continue
    return None


@pytest.mark.filterwarnings("ignore")
def test_every_estimator_of_scikit_learn():
    estimators = [estimator for _, cls in all_estimators() if (estimator := fitted(cls)) is not None]
    assert len(estimators) > 180
    for estimator in estimators:
        got = returned(estimator)
        assert vars(got).keys() == vars(pickle.loads(pickle.dumps(estimator))).keys()
        if base.is_classifier(estimator) and hasattr(estimator, "predict") and "Dummy" not in repr(estimator):
            np.testing.assert_array_equal(got.predict(X), estimator.predict(X))


@pytest.mark.filterwarnings("ignore")
def test_searches_over_pipelines():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=list("xy") * 20)
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["kind"]),
        (preprocessing.FunctionTransformer(np.log1p), compose.make_column_selector(pattern="^[ab]$")),
        remainder="passthrough",
    )
    model = pipeline.make_pipeline(columns, Halver(), feature_selection.SelectKBest(k=3), linear_model.Ridge())
    boosting = ensemble.HistGradientBoostingClassifier(max_iter=2)
    searches = [
        model_selection.GridSearchCV(model, {"ridge__alpha": [1, 2]}, scoring=["r2", "neg_max_error"], refit="r2"),
        model_selection.RandomizedSearchCV(model, {"ridge__alpha": stats.loguniform(1, 9)}, n_iter=2, cv=2),
        model_selection.GridSearchCV(
            pipeline.make_pipeline(columns, boosting), {}, scoring="roc_auc", cv=model_selection.StratifiedKFold(2)
        ),
    ]
    for search in searches:
        got = returned(search.fit(frame, Y))
        assert got.score(frame, Y) == search.score(frame, Y)
        pd.testing.assert_frame_equal(pd.DataFrame(got.cv_results_), pd.DataFrame(search.cv_results_))
    scores = model_selection.cross_validate(model, frame, Y, return_estimator=True)
    assert returned(scores)["estimator"][0].score(frame, Y) == scores["estimator"][0].score(frame, Y)


class TwoArgumentsError(Exception):
    def __init__(self, what, where):
        super().__init__(f"{what} in {where}")
        self.where = where


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        FileNotFoundError(2, "No such file", "a.txt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        SyntaxError("bad", ("a.py", 1, 2, "x x")),
        ModuleNotFoundError("no m", name="m"),
        AttributeError("no a", name="a", obj=os),
        SystemExit(3),
        json.JSONDecodeError("bad", "{", 1),
        subprocess.CalledProcessError(1, ["false"], b"out"),
        np.exceptions.AxisError(2, 1),
        pd.errors.ParserError("bad"),
        TwoArgumentsError("hole", "row 3"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_exceptions(error):
    got = raised(error)
    assert (type(got), str(got), got.args, vars(got)) == (type(error), str(error), error.args, vars(error))
    assert str(got.__cause__) == "trace"


def test_an_exception_that_holds_more_than_data_keeps_its_type_and_message():
    error = TwoArgumentsError("hole", "row 3")
    error.retry = os.system
    got = raised(error)
    assert (type(got), str(got), vars(got)) == (TwoArgumentsError, "hole in row 3", {})


def test_an_exception_of_an_unknown_class_comes_as_its_base():
    got = raised(type("LocalError", (ValueError,), {})("odd"))
    assert (type(got), str(got)) == (ValueError, "LocalError: odd")
