"""The joblib back end, with scikit-learn on top."""

import itertools
import os
import sys
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import SHARED
from joblib import Parallel, delayed
from sklearn import datasets, ensemble, model_selection, pipeline, preprocessing, svm

import moyai


@pytest.fixture
def backend(network):
    with joblib.parallel_config(backend="moyai", n_jobs=-1, **SHARED):
        yield


@pytest.mark.parametrize("imports", ["joblib, moyai", "moyai, joblib", "moyai, sklearn, joblib"])
def test_importing_moyai_registers_it(project, imports):
    project.run(f"import {imports}\njoblib.parallel_config(backend='moyai')", python=sys.executable)


def test_importing_moyai_imports_neither_joblib_nor_numpy(project):
    project.run("import moyai, sys\nassert not {'joblib', 'numpy'} & sys.modules.keys()", python=sys.executable)


def test_all_jobs_means_the_pool(backend):
    assert joblib.effective_n_jobs(-1) == 2
    assert Parallel()(delayed(pow)(n, 2) for n in range(3000)) == [n * n for n in range(3000)]
    assert set(Parallel()(delayed(os.getenv)("MOYAI_PEER") for _ in range(20))) <= {"a", "b"}
    assert sorted(Parallel(return_as="generator_unordered")(delayed(abs)(-n) for n in range(9))) == list(range(9))
    assert Parallel(n_jobs=1)([delayed(os.getpid)()]) == [os.getpid()]


def test_a_pool_of_one_slot_is_used_and_stays_warm(network):
    def place():
        with joblib.parallel_config(backend="moyai", where={"name": "b"}, **SHARED):
            return Parallel(n_jobs=-1)([delayed(lambda: (os.environ["MOYAI_PEER"], os.getpid()))()])[0]

    first = place()
    assert first[0] == "b"
    assert place() == first


def test_a_batch_gives_back_the_calls_behind_a_long_one(backend):
    def interval(n):
        began = time.time()
        time.sleep(0.6)
        return n, began, time.time()

    results = Parallel(batch_size=3)(delayed(interval)(n) for n in range(3))
    assert [n for n, _, _ in results] == [0, 1, 2]
    assert any(a[1] < b[2] and b[1] < a[2] for a, b in itertools.combinations(results, 2))


def test_a_failure_stops_the_other_calls(backend):
    with pytest.raises(TypeError, match="str") as caught:
        Parallel()(delayed(time.sleep)(seconds) for seconds in ["x", 600, 600, 600])
    assert "on the peer" in str(caught.value.__cause__)
    with pytest.raises(TypeError, match="lock"):
        Parallel()(delayed(id)(threading.Lock() if n == 30 else n) for n in range(60))
    assert Parallel(timeout=60)(delayed(abs)(-n) for n in range(4)) == [0, 1, 2, 3]


def test_trust(backend):
    with pytest.raises(moyai.UntrustedResultError):
        Parallel()([delayed(lambda: abs)()])
    with joblib.parallel_config(backend="moyai", trust=True, **SHARED):
        assert Parallel()([delayed(lambda: abs)()]) == [abs]


def test_scikit_learn_gives_what_it_gives_here(network):
    x, y = datasets.load_digits(return_X_y=True, as_frame=True)
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC())

    def work(n_jobs):
        search = model_selection.GridSearchCV(model, {"svc__C": [0.1, 1]}, cv=2, n_jobs=n_jobs).fit(x, y)
        nested = model_selection.cross_validate(search, x[:300], y[:300], cv=2, n_jobs=n_jobs, return_estimator=True)
        forest = ensemble.RandomForestClassifier(6, random_state=0, n_jobs=n_jobs).fit(x, y)
        table = pd.DataFrame(search.cv_results_).filter(regex="test|param")
        return table, [nested["estimator"][1].predict(x), forest.predict(x)]

    table, predictions = work(1)
    with joblib.parallel_config(backend="moyai", **SHARED):
        pool_table, pool_predictions = work(-1)
    pd.testing.assert_frame_equal(pool_table, table)
    np.testing.assert_array_equal(pool_predictions, predictions)


def test_the_calls_of_older_joblib(network):
    with joblib.parallel_config(backend="moyai", **SHARED) as config:
        backend, told = config["backend"], threading.Event()
        calls = joblib.parallel.BatchedCalls([(abs, (-1,), {})], backend.get_nested_backend())
        assert backend.apply_async(calls, callback=lambda _: told.set()).get(timeout=60) == [1]
        assert told.wait(60)
