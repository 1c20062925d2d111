"""Exact values of trees and linear models, against enumeration through each library."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logit
from sklearn import ensemble, linear_model, svm, tree
from tree_cases import enumerated, loans

import bayeshap as bs

LIGHT = {"n_estimators": 6, "num_leaves": 9, "min_child_samples": 4, "verbose": -1, "n_jobs": 1}
LIGHT |= {"min_data_per_group": 3, "cat_smooth": 1, "max_cat_to_onehot": 2}
XGB = {"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
XGB |= {"max_cat_to_onehot": 4}
CAT = {"iterations": 6, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
LABELS = {
    "number": lambda score: score,
    "numbers": lambda score: np.column_stack([score, score**2]),
    "count": lambda score: np.exp(score).round(),
    "two": lambda score: (score > 0).astype(int),
    "three": lambda score: np.digitize(score, [-0.5, 0.5]),
}
# The model, its labels, the link, and what it takes: categories, gaps, or only numbers.
CASES = {
    "lightgbm": (lightgbm.LGBMClassifier(**LIGHT, sigmoid=0.7), "two", "logit", "categories"),
    "lightgbm classes": (lightgbm.LGBMClassifier(**LIGHT), "three", "margin", "categories"),
    "lightgbm poisson": (
        lightgbm.LGBMRegressor(**LIGHT, objective="poisson"),
        "count",
        "log",
        "gaps",
    ),
    "lightgbm zeros": (
        lightgbm.LGBMRegressor(**LIGHT, zero_as_missing=True),
        "number",
        None,
        "gaps",
    ),
    "lightgbm forest": (
        lightgbm.LGBMRegressor(**LIGHT, boosting_type="rf", subsample=0.7, subsample_freq=1),
        *("number", None, "gaps"),
    ),
    "xgboost": (xgboost.XGBClassifier(**XGB), "two", "logit", "categories"),
    "xgboost classes": (xgboost.XGBClassifier(**XGB), "three", "margin", "categories"),
    "xgboost dart": (
        xgboost.XGBRegressor(**XGB, booster="dart", rate_drop=0.5),
        "number",
        None,
        "gaps",
    ),
    "xgboost missing": (xgboost.XGBRegressor(**XGB, missing=2), "numbers", None, "gaps"),
    "xgboost vectors": (
        xgboost.XGBRegressor(n_estimators=4, n_jobs=1, multi_strategy="multi_output_tree"),
        *("numbers", None, "gaps"),
    ),
    "xgboost linear": (xgboost.XGBClassifier(booster="gblinear", n_jobs=1), "two", "logit", "gaps"),
    "catboost": (catboost.CatBoostClassifier(**CAT), "two", "logit", "gaps"),
    "catboost classes": (
        catboost.CatBoostClassifier(**CAT, nan_mode="Max"),
        "three",
        "margin",
        "gaps",
    ),
    "catboost leafwise": (
        catboost.CatBoostRegressor(**CAT, grow_policy="Lossguide"),
        "number",
        None,
        "gaps",
    ),
    "histogram": (
        ensemble.HistGradientBoostingClassifier(max_iter=6),
        "two",
        "logit",
        "categories",
    ),
    "histogram poisson": (
        ensemble.HistGradientBoostingRegressor(max_iter=6, loss="poisson"),
        *("count", "log", "categories"),
    ),
    "boosting": (
        ensemble.GradientBoostingClassifier(n_estimators=6, loss="exponential"),
        "two",
        "logit",
        "",
    ),
    "boosting classes": (
        ensemble.GradientBoostingClassifier(n_estimators=4),
        "three",
        "margin",
        "",
    ),
    "forest": (ensemble.RandomForestClassifier(5, random_state=0), "three", None, "gaps"),
    "extra trees": (ensemble.ExtraTreesRegressor(3, random_state=0), "numbers", None, "gaps"),
    "tree": (tree.DecisionTreeRegressor(random_state=0), "number", None, "gaps"),
    "ridge": (linear_model.Ridge(), "numbers", None, ""),
    "logistic": (linear_model.LogisticRegression(), "two", "logit", ""),
    "poisson": (linear_model.PoissonRegressor(), "count", "log", ""),
    "support vectors": (svm.LinearSVC(), "three", "margin", ""),
}


def on_scale(model, link):
    if link == "margin":
        options = {
            "lightgbm": {"raw_score": True},
            "xgboost": {"output_margin": True},
            "catboost": {"prediction_type": "RawFormulaVal"},
        }.get(type(model).__module__.partition(".")[0])
        return (lambda x: model.predict(x, **options)) if options else model.decision_function
    predict = getattr(model, "predict_proba", model.predict)
    return lambda x: {None: np.asarray, "logit": logit, "log": np.log}[link](predict(x))


def assert_exact(result, expected, tolerance=1e-10):
    assert "Computed from the model's" in repr(result), repr(result)
    assert set(result.stop_reason) == {"exact"}
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=tolerance)
    gaps = result.predictions - result.base_values
    np.testing.assert_allclose(result.values.sum(axis=1), gaps, rtol=0, atol=1e-10)


def fitted(name):
    model, labels, link, takes = CASES[name]
    frame, score = loans(categories=takes == "categories", missing=bool(takes))
    return model.fit(frame, LABELS[labels](score)), frame, link


@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_enumeration(name):
    model, frame, link = fitted(name)
    rows, background, predict = frame[:6], frame[6:36], on_scale(model, link)
    result = bs.explain(model, rows, background, link=link)
    tolerance = 1e-5 if "xgboost" in name else 1e-10
    assert_exact(result, enumerated(predict, rows, background), tolerance)
    np.testing.assert_allclose(result.predictions, predict(rows), rtol=0, atol=tolerance)


MAKERS = {
    "lightgbm": lambda n, depth: lightgbm.LGBMRegressor(
        **LIGHT
        | {"n_estimators": n, "num_leaves": 2**depth, "min_child_samples": 1, "min_data_in_bin": 1}
    ),
    "xgboost": lambda n, depth: xgboost.XGBRegressor(n_estimators=n, max_depth=depth, n_jobs=1),
    "catboost": lambda n, depth: catboost.CatBoostRegressor(
        **CAT | {"iterations": n, "depth": depth}
    ),
    "histogram": lambda n, depth: ensemble.HistGradientBoostingRegressor(
        max_iter=n, max_depth=depth, min_samples_leaf=1
    ),
    "forest": lambda n, depth: ensemble.RandomForestRegressor(n, max_depth=depth, random_state=0),
}


@pytest.mark.parametrize("library", MAKERS)
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    size=st.tuples(st.integers(1, 4), st.integers(1, 6)),
    owners=st.lists(st.integers(-1, 4), min_size=1, max_size=6).filter(lambda x: max(x) >= 0),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_random_ensembles_with_cells_on_their_thresholds(library, seed, size, owners, dtype):
    """Trained on even tenths, a tree splits at tenths, which no float holds exactly."""
    rng, width = np.random.default_rng(seed), len(owners)
    train, cells = 2 * rng.integers(-3, 4, (60, width)) / 10, rng.integers(-7, 8, (14, width)) / 10
    cells = np.nextafter(cells, cells + rng.integers(-1, 2, cells.shape))
    for table in (train, cells):
        table[rng.random(table.shape) < 0.1 * rng.integers(2, size=width)] = np.nan
    model = MAKERS[library](*size).fit(train, rng.normal(size=60))
    rows, background, weights = cells[:4].astype(dtype), cells[4:].astype(dtype), rng.random(10)
    players = sorted({owner for owner in owners if owner >= 0})
    groups = {f"g{player}": np.flatnonzero(np.equal(owners, player)) for player in players}
    fixed = np.flatnonzero(np.less(owners, 0))
    result = bs.explain(
        model, rows, background, groups=groups, fixed=fixed, background_weights=weights
    )
    dense = [players.index(owner) if owner >= 0 else -1 for owner in owners]
    expected = enumerated(model.predict, rows, background, dense, weights)
    assert_exact(result, expected, 1e-6 if library == "xgboost" else 1e-12)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram"])
def test_categories_and_columns_in_another_order(name):
    model, frame, link = fitted(name)
    expected = enumerated(on_scale(model, link), frame[:4], frame[4:30])[:, ::-1, 1]
    other = frame.assign(
        region=frame["region"].cat.reorder_categories(["west", "isle", "north", "south", "east"])
    )
    other = other.iloc[:, ::-1]
    assert_exact(bs.explain(model, other[:4], other[4:30], link=link, output=1), expected, 1e-5)


@pytest.mark.parametrize("name", ["lightgbm", "histogram"])
def test_a_category_that_the_model_never_saw(name):
    model, frame, link = fitted(name)
    other = frame.assign(region=frame["region"].cat.rename_categories({"north": "moon"}))
    expected = enumerated(on_scale(model, link), other[:8], other[8:30])
    assert_exact(bs.explain(model, other[:8], other[8:30], link=link), expected)


def test_early_stopping_leaves_out_the_later_trees():
    frame, score = loans()
    held = [(frame[200:], score[200:])]
    quick = {"n_estimators": 60, "learning_rate": 0.9}
    xgb = xgboost.XGBRegressor(**XGB | quick, early_stopping_rounds=3)
    xgb.fit(frame[:200], score[:200], eval_set=held, verbose=False)
    light = lightgbm.train(
        {"verbose": -1, "learning_rate": 0.9, "early_stopping_round": 3},
        train := lightgbm.Dataset(frame[:200], score[:200]),
        valid_sets=[train.create_valid(*held[0])],
        keep_training_booster=True,
    )
    assert xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds()
    assert light.best_iteration < light.num_trees()
    for model, predict in [
        (xgb, xgb.predict),
        (light, light.predict),
        (b := xgb.get_booster(), b.inplace_predict),
    ]:
        expected = enumerated(predict, frame[:3], frame[3:20])
        assert_exact(bs.explain(model, frame[:3], frame[3:20]), expected, 1e-5)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, lambda x: pl.DataFrame(x, orient="row")])
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(n_estimators=4, n_jobs=1),
        lightgbm.LGBMRegressor(**LIGHT),
        linear_model.Ridge(),
    ],
)
def test_sparse_matrices_and_polars(kind, model):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.6)
    train = kind(cells) if kind is sparse.csr_matrix else cells
    model.fit(train, cells[:, 0] * cells[:, 1] + (cells[:, 2] == 0))
    expected = enumerated(lambda x: model.predict(kind(x)), cells[:3], cells[3:20])
    assert_exact(bs.explain(model, kind(cells[:3]), kind(cells[3:20])), expected, 1e-6)


def test_some_of_many_classes():
    for name in ("lightgbm classes", "forest"):
        model, frame, link = fitted(name)
        whole = bs.explain(model, frame[:5], frame, link=link).values
        assert_exact(bs.explain(model, frame[:5], frame, link=link, output=2), whole[..., 2])
        assert_exact(
            bs.explain(model, frame[:5], frame, link=link, output=[2, 0]), whole[..., [2, 0]]
        )


def test_a_row_gets_the_same_bits_alone_on_threads_and_from_a_warm_explainer():
    model, frame, link = fitted("lightgbm")
    whole = bs.explain(model, frame, frame, link=link)
    assert (bs.explain(model, frame, frame, link=link, n_jobs=2).values == whole.values).all()
    explainer = bs.Explainer(model, frame, link=link)
    for row in (3, 7):
        alone = explainer.explain(frame[row : row + 1])
        assert (alone.values[0] == whole.values[row]).all()
        assert alone.n_evaluations[0] == whole.n_evaluations[row]
        explainer = pickle.loads(pickle.dumps(explainer)) if row == 7 else explainer
    assert (explainer.explain(frame[:2]).values == whole.values[:2]).all()


def test_a_warm_explainer_notices_that_its_model_was_fitted_again():
    frame, score = loans()
    model = lightgbm.LGBMRegressor(**LIGHT).fit(frame, score)
    explainer = bs.Explainer(model, frame[:30])
    explainer.explain(frame[:1])
    model.fit(frame, score**2)
    assert_exact(explainer.explain(frame[:2]), enumerated(model.predict, frame[:2], frame[:30]))


def test_an_exact_result_does_all_that_a_sampled_one_does(tmp_path):
    cells = pd.DataFrame({"a": [1.0, 0], "b": [-1.0, 0], "c": [3.0, 0], "d": [5.0, 5]})
    model = linear_model.LinearRegression().fit(cells, [0, 1])
    model.coef_ = np.ones(4)
    result = bs.explain(model, cells.iloc[[0, 0, 0, 1]], cells[1:])
    assert result.values[0].tolist() == [1, -1, 3, 0]
    assert result[0].top(2)["p_top"].to_dict() == {"c": 1, "a": 0.5}
    assert result[0].rank_probabilities().loc["b"].tolist() == [0, 0.5, 0.5, 0]
    assert (result[3].rank_probabilities() == 0.25).all(axis=None)
    assert result.diagnose().trustworthy
    assert not result.evaluations_to_go(bs.Width(relative=1e-9)).any()
    assert (result.draws(3) == result.values).all()
    with pytest.warns(UserWarning, match="nothing to predict"):
        assert result.to_arviz(predictive=True, draws=2).posterior.sizes["row"] == 4
    result.values[:] = 9  # a copy
    result.save(tmp_path / "exact")
    others = [bs.load(tmp_path / "exact"), pickle.loads(pickle.dumps(result))]
    others += [
        result.refine(model),
        result.refine(model, budget=10**6),
        result.refit(bs.Conjugate()),
    ]
    for other in others:
        assert_exact(other, [[1, -1, 3, 0]] * 3 + [[0] * 4])
