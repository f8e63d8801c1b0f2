"""Times Python calls on the pool and on two local processes in turn, and prints each pair of medians as JSON."""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from statistics import median

import joblib
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

import moyai


def nothing() -> None:
    pass


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def many(pool: Executor) -> float:
    return timed(lambda: [future.result() for future in [pool.submit(nothing) for _ in range(20_000)]])


def lone(pool: Executor) -> float:
    return median(timed(lambda: pool.submit(nothing).result()) for _ in range(500)) * 1000


def search(backend: str, scores: set[tuple[float, ...]]) -> float:
    grid = {"max_features": [4, 8, 16, 32], "min_samples_leaf": [1, 2, 4]}
    model = GridSearchCV(RandomForestClassifier(random_state=0), grid, cv=5, refit=False)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        seconds = timed(lambda: model.fit(*load_digits(return_X_y=True)))
    scores.add(tuple(model.cv_results_["mean_test_score"]))
    if len(scores) > 1:
        sys.exit("the scores differ between the back ends")
    return seconds


def versus(rounds: int, ours: Callable[[], float], floor: Callable[[], float]) -> list[float]:
    samples = [(ours(), floor()) for _ in range(rounds)]
    return [median(column) for column in zip(*samples, strict=True)]


def main(rounds: int) -> None:
    figures = {}
    with ProcessPoolExecutor(2) as local, moyai.Executor() as pool:
        versus(1, lambda: many(pool), lambda: many(local))  # so that both are warm
        figures["many"] = versus(rounds, lambda: many(pool), lambda: many(local))
        figures["lone"] = versus(rounds, lambda: lone(pool), lambda: lone(local))
    scores: set[tuple[float, ...]] = set()
    for name, count in ("first search", 1), ("search", rounds):
        figures[name] = versus(count, lambda: search("moyai", scores), lambda: search("loky", scores))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(int(sys.argv[1]))
