"""CatBoost with categorical features, against enumeration through CatBoost itself."""

import itertools
import math
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from truth import assert_covers

import bayeshap as bs
from bayeshap._backends.additive import Mixer
from bayeshap._backends.trees import catboost_categories, oblivious
from bayeshap._backends.trees.catboost import read_catboost
from bayeshap._games.prefixes import Prefixes

RNG = np.random.default_rng(0)
N = 900
X = pd.DataFrame(
    {
        "shop": RNG.choice([f"Straße {i}" for i in range(7)], N),
        "price": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "day": RNG.integers(-2, 4, N),
        "member": RNG.random(N) < 0.5,
        "size": pd.Categorical(RNG.choice(list("SML"), N)),
    }
)
KINDS = ["shop", "day", "member", "size"]
Y = RNG.normal(size=(7, 6, 2))[pd.factorize(X.shop)[0], X.day, 1 * (X.price > 0)]
Y = Y + X.member * (X["size"] == "S") + RNG.normal(size=N) / 4
ROWS = X[:4].assign(shop=["unseen", *X.shop[1:4]])
BACKGROUND = X[4:44]
MODELS = {
    "defaults": {},
    "one-hot": {"one_hot_max_size": 3, "nan_mode": "Max"},
    "other statistics": {
        "simple_ctr": ["BinarizedTargetMeanValue", "Borders:TargetBorderCount=3"],
        "combinations_ctr": ["Buckets:TargetBorderCount=2", "Counter"],
    },
    "depthwise": {"grow_policy": "Depthwise", "iterations": 6},
}
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "cat_features": KINDS}


@cache
def fitted(name):
    options = {"iterations": 20, "depth": 4, "max_ctr_complexity": 4, "learning_rate": 0.4} | QUIET
    if name in MODELS:
        return CatBoostRegressor(**options | MODELS[name]).fit(X, Y)
    labels = np.digitize(Y, [0] if name == "two classes" else [-0.5, 0.5])
    return CatBoostClassifier(**options).fit(X, labels)


def worths(predict, row, players):
    """Each coalition's mean prediction. `players` lists the columns of each."""
    coalitions = list(itertools.product([0, 1], repeat=len(players)))
    both, n = pd.concat([BACKGROUND, row], ignore_index=True), len(BACKGROUND)
    mixes = {}
    for column in X:
        place = next((j for j, own in enumerate(players) if column in own), None)
        kept = [[place is None or coalition[place]] for coalition in coalitions]
        mixes[column] = both[column].array[np.where(kept, n, np.arange(n)).ravel()]
    answers = predict(pd.DataFrame(mixes))
    return dict(zip(coalitions, answers.reshape(-1, n, *answers.shape[1:]).mean(1), strict=True))


def index(v, members):
    """The Shapley value of one player, or the interaction index of two."""
    d, k, total = len(next(iter(v))), len(members), 0
    for coalition, worth in v.items():
        inside = sum(coalition[j] for j in members)
        weight = (d - k + 1) * math.comb(d - k, sum(coalition) - inside)
        total = total + (-1) ** (k - inside) * worth / weight
    return total


def exact(predict, rows=ROWS, players=tuple([column] for column in X)):
    games = (worths(predict, rows[i : i + 1], players) for i in range(len(rows)))
    return np.array([[index(v, [j]) for j in range(len(players))] for v in games])


def raw(model):
    return lambda batch: model.predict(batch, prediction_type="RawFormulaVal")


def test_the_models_here_combine_categories_with_each_other_and_with_numbers():
    saved = catboost_categories.as_json(fitted("one-hot"))
    kinds = {
        e["combination_element"] for c in saved["features_info"]["ctrs"] for e in c["elements"]
    }
    assert kinds == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}


@pytest.mark.parametrize("name", [*MODELS, "three classes"])
def test_values_are_exact(name):
    model = fitted(name)
    found = bs.explain(model, ROWS, BACKGROUND, link="margin")
    assert set(found.stop_reason) == {"exact"}
    assert found.n_evaluations.max() < 2**5 * len(BACKGROUND)
    np.testing.assert_allclose(found.values, exact(raw(model)), atol=1e-9)


def test_groups_fixed_features_and_polars():
    model, players = fitted("defaults"), [["shop", "price"], ["member"], ["size"]]
    options = {"groups": {"offer": players[0]}, "fixed": ["day"]}
    found = bs.explain(
        model, *(pl.from_pandas(x.astype({"size": str})) for x in (ROWS, BACKGROUND)), **options
    )
    np.testing.assert_allclose(found.values, exact(model.predict, players=players), atol=1e-9)


def test_interactions_are_exact():
    model = fitted("defaults")
    found = bs.explain(model, ROWS[:1], BACKGROUND, order=2)
    v = worths(model.predict, ROWS[:1], [[column] for column in X])
    expected = [index(v, pair) / 2 for pair in itertools.combinations(range(5), 2)]
    assert found.n_evaluations.max() < 2**5 * len(BACKGROUND)
    np.testing.assert_allclose(
        found.interactions.values[0][np.triu_indices(5, 1)], expected, atol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", ["probability", "some trees", "no tree"])
def test_what_is_not_exact_is_sampled_with_intervals(case, monkeypatch):
    model, rows = fitted("two classes"), X[100:160]
    if case == "some trees":
        monkeypatch.setattr(catboost_categories, "MOST_IN_ALL", 2000)
    if case == "no tree":
        monkeypatch.setattr(oblivious, "MOST_AFFORDABLE", 0)
    link = "identity" if case == "probability" else "logit"
    found = bs.explain(model, rows, BACKGROUND, output=1, link=link, budget=800)
    truth = exact(
        (lambda x: model.predict_proba(x)[:, 1]) if link == "identity" else raw(model), rows
    )
    assert "black box" not in str(found)
    assert found.std.max() > 0
    low, high = found.interval(0.95)
    assert_covers(((low - 1e-9 <= truth) & (truth <= high + 1e-9)).mean(axis=1), 0.95)


@pytest.mark.parametrize("with_ends", [False, True])
def test_the_walk_along_permutations_gives_each_mix_its_margin(with_ends):
    (trees,) = read_catboost(fitted("three classes"))
    cells, rng = trees.encode(X[:30]), np.random.default_rng(1)
    ranks, owners = rng.random((29, 3)).argsort(axis=1), np.array([0, 0, -1, 1, 2])
    prefixes = Prefixes.along(np.arange(1, 30), ranks, None, with_ends)
    asked = cells[0], owners, prefixes, 3, prefixes.size - 1
    expected = Mixer(trees, cells).along(*asked)
    np.testing.assert_array_equal(trees.mixer(cells).along(*asked), expected)


@pytest.mark.parametrize("most", [2000, catboost_categories.MOST_IN_ALL])
def test_with_no_background_the_contributions_are_catboosts_own(most, monkeypatch):
    monkeypatch.setattr(catboost_categories, "MOST_IN_ALL", most)
    model = fitted("defaults")
    found = bs.explain(model, ROWS)
    own = model.get_feature_importance(Pool(ROWS, cat_features=KINDS), type="ShapValues")
    np.testing.assert_allclose(found.values, own[:, :-1], atol=1e-9)
    np.testing.assert_allclose(found.base_values, own[:, -1], atol=1e-9)
    assert "CatBoost's own" in " ".join(str(found).split())


def test_contributions_of_catboost_that_do_not_add_up_are_refused(monkeypatch):
    """As its own do not, in version 1.2.10, for trees with leaves at different depths."""
    model, own = fitted("defaults"), CatBoostRegressor.get_feature_importance
    monkeypatch.setattr(
        CatBoostRegressor, "get_feature_importance", lambda *a, **k: 1.001 * own(*a, **k)
    )
    with pytest.raises(ValueError, match=r"do not add up.*background=train"):
        bs.explain(model, ROWS)


def test_a_score_that_catboost_has_no_contributions_for_is_refused():
    model = CatBoostRegressor(3, loss_function="RMSEWithUncertainty", **QUIET).fit(X, Y)
    with pytest.raises(ValueError, match=r"no contributions.*background=train"):
        bs.explain(model, ROWS)
    found = bs.explain(model, ROWS, output=0)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, raw(model)(ROWS)[:, 0])


def test_targets_of_very_different_sizes_each_keep_their_precision():
    sizes = np.array([1e12, 1e-4])
    model = CatBoostRegressor(4, depth=3, loss_function="MultiRMSE", **QUIET)
    model.fit(X, np.outer(Y, sizes))
    found = bs.explain(model, ROWS[:2], BACKGROUND).values
    np.testing.assert_allclose(found / sizes, exact(model.predict, ROWS[:2]) / sizes, atol=1e-9)
