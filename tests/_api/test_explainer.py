"""An explainer gives the answers of `explain`, and predicts its background once."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from run_cases import FRAME, TRAIN, Counted, assert_same, on_frame, proba, score
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayeshap as bs

POLARS = pl.DataFrame(TRAIN, schema=list("abcdefgh"))
CASES = {
    "array": (score, TRAIN, [TRAIN[:1], TRAIN[1:3], TRAIN[3], TRAIN[4].tolist()], {}),
    "frame": (
        on_frame,
        FRAME,
        [FRAME[:1], FRAME[1:3], FRAME[3:4][FRAME.columns[::-1]], FRAME.iloc[4], FRAME.iloc[5]],
        {"groups": {"ab": ["a", "b"]}},
    ),
    "polars": (lambda t: score(t.to_numpy()), POLARS, [POLARS[:1], POLARS[1:2]], {}),
    "sparse": (
        lambda t: score(t.toarray()),
        sparse.csr_array(TRAIN),
        [sparse.csr_array(TRAIN[i : i + 1]) for i in range(2)],
        {},
    ),
    "whole numbers, then fractions": (score, TRAIN.round().astype(int), [[1] * 8, [0.5] * 8], {}),
    "weights": (proba, TRAIN, [TRAIN[:1], TRAIN[1:2]], {"background_weights": np.arange(40.0)}),
    "fixed": (proba, TRAIN, [TRAIN[:1], TRAIN[1:2]], {"fixed": [7], "link": "logit"}),
    "conditional": (score, TRAIN, [TRAIN[:1], TRAIN[1:2]], {"removal": "gaussian"}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_call_gives_the_answer_of_explain(name):
    model, background, calls, options = CASES[name]
    explainer = bs.Explainer(model, background, **options)
    for rows in calls:
        found = explainer.explain(rows, budget=400)
        expected = bs.explain(model, rows, background, budget=400, **options)
        assert_same(found, expected)
        assert found.feature_names == expected.feature_names


def test_the_background_is_predicted_once():
    model = Counted(score)
    explainer = bs.Explainer(model, TRAIN)
    explainer.explain(TRAIN[0], budget=400)
    model.inputs = 0
    second = explainer.explain(TRAIN[1], budget=400)
    assert model.inputs == second.n_evaluations[0] - len(TRAIN) + 8  # some are asked as a check


def test_a_model_that_was_fitted_again_is_not_explained_against_its_old_predictions():
    shift = [0.0]
    explainer = bs.Explainer(lambda x: score(x) + shift[0], TRAIN)
    before = explainer.explain(TRAIN[0], budget=400)
    shift[0] = 1.0
    after = explainer.explain(TRAIN[0], budget=400)
    np.testing.assert_allclose(after.base_values, before.base_values + 1)


@pytest.mark.parametrize("kind", ["search", "neighbours", "function", "tree"])
def test_an_estimator_that_was_fitted_again_is_explained_as_it_is_now(kind):
    """Each refit keeps the lowest and the highest prediction, and the tree nearly all others."""
    data = np.random.default_rng(0).normal(size=(400, 3))
    before, after = data[:, 0] > 0, data[:, 0] > 0.3
    estimator = KNeighborsClassifier()
    if kind == "search":
        estimator = GridSearchCV(make_pipeline(StandardScaler(), GaussianNB()), {}, cv=2)
    elif kind == "tree":
        estimator = DecisionTreeClassifier(random_state=0)
        before, after = (data[:, 0] >= np.sort(data[:, 0])[-n] for n in (1, 2))
    estimator.fit(data, before)
    model = (lambda x: estimator.predict_proba(x)) if kind == "function" else estimator
    explainer, row = bs.Explainer(model, data), [-1.0, 0.0, 0.0]
    explainer.explain(row, method="exact")
    estimator.fit(data, after)
    assert_same(
        explainer.explain(row, method="exact"), bs.explain(model, row, data, method="exact")
    )


def test_a_later_change_to_the_background_changes_nothing():
    background = TRAIN.copy()
    explainer = bs.Explainer(score, background)
    background[:] = 0
    assert_same(
        explainer.explain(TRAIN[0], budget=400), bs.explain(score, TRAIN[0], TRAIN, budget=400)
    )


def test_it_pickles_without_earlier_rows_and_serves_threads():
    explainer = bs.Explainer(score, TRAIN)
    explainer.explain(np.full(8, 1234.5), budget=400)
    data = pickle.dumps(explainer)
    assert np.float64(1234.5).tobytes() not in data
    explainer = pickle.loads(data)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: explainer.explain(row, budget=400), TRAIN[:8]))
    for row, result in zip(TRAIN[:8], found, strict=True):
        assert_same(result, bs.explain(score, row, TRAIN, budget=400))


def test_a_warm_explainer_of_trees_asks_the_model_only_about_unfamiliar_rows(monkeypatch):
    from sklearn.ensemble import GradientBoostingRegressor
    from tree_cases import loans

    rows, score = loans(categories=False, missing=False)
    model = GradientBoostingRegressor(n_estimators=5).fit(rows, score)
    expected, asked = bs.explain(model, rows[:3], rows).values, []
    raw = GradientBoostingRegressor._raw_predict
    monkeypatch.setattr(
        GradientBoostingRegressor, "_raw_predict", lambda *args: asked.append(1) or raw(*args)
    )
    explainer = bs.Explainer(model, rows)
    explainer.explain(rows[:1])
    asked.clear()
    np.testing.assert_array_equal(explainer.explain(rows[1:3]).values, expected[1:])
    assert not asked
    for cell, error in ((np.nan, "NaN"), (np.inf, "infinity")):
        with pytest.raises(ValueError, match=error):
            explainer.explain(rows[:1].assign(debt=cell))
