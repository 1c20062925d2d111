"""The sampled paths of a model that has been read, against enumeration through the model."""

import pickle

import joblib
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from tree_cases import enumerated

import bayeshap as bs
from bayeshap._backends.trees import games, masks

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 8))
X[:, 6], X[:, 7] = RNG.integers(3, size=1200), 0.0
SCORE = (
    X[:, 0] * (X[:, 1] > 0)
    + X[:, 2] * X[:, 3]
    + X[:, 4]
    + (X[:, 6] == 1)
    + RNG.logistic(size=1200) / 2
)
X[1100:, 7] = RNG.normal(size=100)  # no split uses it
ROWS, BACKGROUND = X[1150:1162], X[850:1150]
OPTIONS = {"n_estimators": 12, "learning_rate": 0.5, "verbose": -1, "n_jobs": 1}


def boosted(labels, **options):
    model = lightgbm.LGBMClassifier(**OPTIONS | options)
    return model.fit(X[:1000], labels[:1000], categorical_feature=[6])


@pytest.fixture(scope="module")
def rare():
    """A classifier of a 15% class, with its exact values."""
    model = boosted(SCORE > 2, num_leaves=12)
    return model, enumerated(model.predict_proba, ROWS, BACKGROUND)[..., 1]


def held(result, exact):
    """Whether each interval holds its value, for the values that are not zero."""
    low, high = result.interval(0.95)
    return ((low - 1e-9 <= exact) & (exact <= high + 1e-9))[np.abs(exact) > 1e-12]


def error(result, exact):
    return np.linalg.norm(result.values - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    "options", [{"budget": 650}, {"budget": 2000}, {"until": bs.Width(relative=0.2)}]
)
def test_probabilities_have_honest_intervals(rare, options):
    """84 values and 8 seeds. With a row's values counted as 3, one sd of the coverage is 0.013."""
    model, exact = rare
    explainer = bs.Explainer(model, BACKGROUND, output=1)
    results = [explainer.explain(ROWS, seed=seed, **options) for seed in range(8)]
    assert "own evaluation of the model's 12 trees" in repr(results[0])
    assert np.mean([held(result, exact) for result in results]) > 0.92
    assert (results[0].n_evaluations <= options.get("budget", np.inf)).all()
    np.testing.assert_allclose(results[0].values.sum(axis=1), exact.sum(axis=1), atol=1e-12)
    assert not results[0].values[:, 7].any()
    assert not results[0].std[:, 7].any()


def test_the_control_variate_cuts_the_error_of_the_black_box(rare):
    model, exact = rare
    ours = bs.explain(model, ROWS, BACKGROUND, output=1, budget=1500)
    theirs = bs.explain(lambda x: model.predict_proba(x)[:, 1], ROWS, BACKGROUND, budget=1500)
    assert error(ours, exact) < 0.8 * error(theirs, exact)


def test_many_classes_with_groups_fixed_columns_weights_and_targets():
    model, weights = boosted(np.digitize(SCORE, [0, 1.5]), num_leaves=6), RNG.random(300)
    options = {
        "groups": {"pair": [0, 1]},
        "fixed": [2],
        "background_weights": weights,
        "budget": 1500,
    }
    exact = enumerated(model.predict_proba, ROWS, BACKGROUND, [0, 0, -1, 1, 2, 3, 4, 5], weights)
    result = bs.explain(model, ROWS, BACKGROUND, **options)
    assert held(result, exact).mean() > 0.88
    assert error(result, exact) < 0.08
    targets = np.arange(12) % 3
    own = bs.explain(model, ROWS, BACKGROUND, target=targets, **options)
    assert error(own, exact[np.arange(12), :, targets]) < 0.08


@pytest.mark.parametrize("by_masks", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(
            **OPTIONS | {"n_estimators": 3, "num_leaves": 70, "min_child_samples": 2}
        ),
        xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        RandomForestClassifier(3, random_state=0),
    ],
)
def test_the_compiled_evaluation_is_the_models(model, by_masks, monkeypatch):
    monkeypatch.setattr(masks, "MOST_WORDS", masks.MOST_WORDS * by_masks)
    cells, labels = np.where(RNG.random(X.shape) < 0.1, np.nan, X), np.digitize(SCORE, [0, 1.5])
    model.fit(cells[:600], labels[:600])
    tables = cells[:3], labels[:3], cells[900:905]
    ours = bs.explain_loss(
        model, *tables, loss=lambda p, y: ((p - np.eye(3)[y]) ** 2).sum(axis=1), method="exact"
    )
    theirs = bs.explain_loss(
        lambda x: model.predict_proba(x),
        *tables,
        loss=lambda p, y: ((p - np.eye(3)[y]) ** 2).sum(axis=1),
        method="exact",
    )
    assert "own evaluation" in repr(ours)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-6)


@pytest.mark.parametrize(
    "model", [boosted(SCORE > 1, num_leaves=40), LogisticRegression().fit(X, SCORE > 1)]
)
def test_each_permutation_has_the_models_own_contributions(model):
    result = bs.explain(model, ROWS[:1], BACKGROUND, output=1, fixed=[1], budget=900, batch_size=25)
    evidence = result._record.runs[0].evidence
    for row, ranks, found in zip(
        evidence.rows, evidence.ranks, evidence.contributions, strict=True
    ):
        before = np.insert(ranks < np.arange(8)[:, None], 1, True, axis=1)
        after = np.insert(ranks >= np.arange(8)[:, None], 1, True, axis=1)
        forward, back = (
            model.predict_proba(np.where(s, ROWS[0], BACKGROUND[row]))[:, 1]
            for s in (before, after)
        )
        np.testing.assert_allclose(found[:, 0], np.diff(forward - back)[ranks] / 2, atol=1e-12)


def test_a_deep_forest_is_sampled_by_background_rows(monkeypatch):
    forest = RandomForestRegressor(4, random_state=0).fit(X[:800], SCORE[:800])
    options = {"groups": {"pair": [0, 1]}, "fixed": [5]}
    exact = bs.explain(forest, ROWS, BACKGROUND, **options).values
    monkeypatch.setattr(games, "MOST_AFFORDABLE", 1000)
    monkeypatch.setattr(games, "FEW_ROWS", 100)
    results = [
        bs.explain(forest, ROWS, BACKGROUND, budget=1200, seed=s, **options) for s in range(5)
    ]
    assert "so deep that method='exact' takes longer" in " ".join(repr(results[0]).split())
    assert np.mean([held(result, exact) for result in results]) > 0.91
    assert (results[0].n_evaluations <= 1200).all()
    # Asked for, the values are exact.
    for n in (12, 1):
        asked = bs.explain(forest, ROWS[:n], BACKGROUND, method="exact", **options)
        np.testing.assert_allclose(asked.values, exact[:n], atol=1e-12)


def test_a_path_with_more_features_than_a_pattern_has_bits():
    """Each split of this tree takes one row off, by a feature of its own."""
    cells = np.tril(np.ones((41, 40)), -1)
    stairs = RandomForestRegressor(1, bootstrap=False).fit(
        np.eye(41, 40), 3.0 ** -np.arange(41) + (np.arange(41) < 40)
    )
    assert stairs.estimators_[0].get_depth() > 31
    row = cells[-1:] * (np.arange(40) % 8 == 7)
    result = bs.explain(stairs, row, cells[:1])
    owners = np.where(row[0] > 0, np.arange(40) // 8, 0)
    np.testing.assert_allclose(
        result.values[:, 7::8], enumerated(stairs.predict, row, cells[:1], owners), atol=1e-12
    )


def test_going_on_with_the_estimator_or_behind_a_function(rare, tmp_path):
    model, exact = rare
    rough = bs.explain(model, ROWS[:4], BACKGROUND, output=1, budget=900)
    rough.save(tmp_path / "rough")
    for start in (bs.load(tmp_path / "rough"), pickle.loads(pickle.dumps(rough))):
        assert (
            start.refine(model, budget=3000).values == rough.refine(model, budget=3000).values
        ).all()
    for again, path in ((model, "own evaluation"), (lambda x: model.predict_proba(x), "black box")):
        finer = rough.refine(again, budget=3000)
        assert path in repr(finer)
        assert finer.std.sum() < rough.std.sum()
        assert np.linalg.norm(finer.values - exact[:4]) < 2 * np.linalg.norm(finer.std)
    np.testing.assert_allclose(rough.refit(bs.Conjugate()).values, rough.values, atol=1e-12)
    assert rough.diagnose().trustworthy
    with pytest.raises(ValueError, match="not the model that was explained"):
        rough.refine(boosted(SCORE > 0), budget=3000)


def test_workers_and_checkpoints_change_nothing(rare, tmp_path):
    def run(model=rare[0], **options):
        return bs.explain(model, ROWS[:4], BACKGROUND, output=1, budget=1200, **options).values

    alone = run()
    with joblib.parallel_config(backend="threading"):
        assert (run(n_jobs=2) == alone).all()
    for _ in range(2):
        assert (run(checkpoint=tmp_path / "run") == alone).all()
    with pytest.raises(ValueError, match="another model"):
        run(boosted(SCORE > 0), checkpoint=tmp_path / "run")
