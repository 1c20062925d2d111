"""Path-dependent values, against the libraries' own contributions and against enumeration."""

import json
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from scipy.sparse import csr_matrix
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from tree_cases import loans

import bayeshap as bs

FRAME, SCORE = loans()
PLAIN = loans(categories=False, missing=False)[0].astype(float)
LABELS = {1: SCORE, 2: (SCORE > 0) * 1, 3: np.digitize(SCORE, [-0.5, 0.5])}
LIGHT = {"n_estimators": 6, "min_child_samples": 5, "min_data_per_group": 5, "verbose": -1}
BOOSTED = lightgbm.LGBMClassifier(**LIGHT, n_jobs=1).fit(FRAME, LABELS[2])


def assert_contributions(result, own, atol=1e-12):
    """`own` is (rows, [outputs,] features + 1), with the base value last."""
    assert set(result.stop_reason) == {"exact"}
    np.testing.assert_allclose(np.moveaxis(result.values, 1, -1), own[..., :-1], atol=atol)
    np.testing.assert_allclose(result.base_values, own[..., -1], atol=atol)


@pytest.mark.parametrize("classes", LABELS)
def test_lightgbm(classes):
    kind = lightgbm.LGBMClassifier if classes > 1 else lightgbm.LGBMRegressor
    weights = 1 + FRAME["children"]  # its contributions count rows, whatever their weights
    model = kind(**LIGHT, n_jobs=1).fit(FRAME, LABELS[classes], sample_weight=weights)
    own = model.predict(FRAME, pred_contrib=True).reshape(len(FRAME), -1, 6).squeeze()
    assert_contributions(bs.explain(model, FRAME), own)
    assert_contributions(bs.explain(model.booster_, FRAME, n_jobs=2), own)


@pytest.mark.parametrize("classes", LABELS)
def test_xgboost_with_its_interactions(classes):
    kind = xgboost.XGBClassifier if classes > 1 else xgboost.XGBRegressor
    model = kind(n_estimators=4, n_jobs=1, enable_categorical=True).fit(FRAME, LABELS[classes])
    matrix, booster = xgboost.DMatrix(FRAME[:20], enable_categorical=True), model.get_booster()
    result = bs.explain(model, FRAME[:20], order=2)
    assert_contributions(result, booster.predict(matrix, pred_contribs=True), 1e-5)
    halves, pairs = booster.predict(matrix, pred_interactions=True), np.triu_indices(5, 1)
    halves = np.moveaxis(halves, 1, -1) if classes == 3 else halves
    found = result.interactions.values
    np.testing.assert_allclose(found[:, *pairs], halves[:, *pairs], atol=1e-5)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_catboost(policy):
    rows = loans(categories=False)[0]
    model = catboost.CatBoostClassifier(
        6, grow_policy=policy, verbose=0, thread_count=1, allow_writing_files=False
    ).fit(rows, LABELS[3])
    own = model.get_feature_importance(catboost.Pool(rows), type="ShapValues", thread_count=1)
    assert_contributions(bs.explain(model, rows), own, 1e-10)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (ensemble.RandomForestClassifier(3, random_state=0), 3),
        (ensemble.ExtraTreesRegressor(3, random_state=0), 1),
        (ensemble.GradientBoostingClassifier(n_estimators=4, subsample=0.7, random_state=0), 2),
        (ensemble.HistGradientBoostingRegressor(max_iter=4), 1),
        (ensemble.IsolationForest(n_estimators=4, max_features=3, random_state=0), 1),
    ],
)
def test_scikit_learn_gives_shaps_values(model, classes):
    model.fit(PLAIN, LABELS[classes])
    result, own = bs.explain(model, PLAIN[:9]), shap.TreeExplainer(model)(PLAIN[:9])
    np.testing.assert_allclose(result.values, own.values, atol=1e-10)
    np.testing.assert_allclose(result.base_values, own.base_values, atol=1e-10)


def test_a_forest_over_100_levels_deep():
    """Each split takes one row off by a feature of its own, so each leaf's game is a product.
    Its values are worked out in whole numbers."""
    from fractions import Fraction
    from math import comb

    d = 130
    cells, targets = np.eye(d + 1, d), np.random.default_rng(0).normal(size=d + 1)
    forest = ensemble.RandomForestRegressor(1, bootstrap=False, random_state=0).fit(cells, targets)
    tree = forest.estimators_[0].tree_
    assert tree.max_depth > 100
    # The row of zeros goes left at every split. sums[k] is the total, over the sets of k features
    # above a node, of the chance of reaching it when those are present.
    shares, features, node = [], [], 0
    while tree.children_left[node] >= 0:
        features.append(tree.feature[node])
        shares.append(Fraction(int(tree.n_node_samples[node]) - 1, int(tree.n_node_samples[node])))
        node = tree.children_left[node]
    leaves = [Fraction(targets[j]) for j in features]
    result = bs.explain(forest, np.zeros((1, d)))
    for place in (0, 64, len(features) - 1):
        # From the bottom up: the polynomial whose k-th coefficient is the total worth of the sets
        # of k other features. Above `place`, only the difference that it makes is carried.
        worths = np.array([Fraction(tree.value[node, 0, 0])])
        ones = np.array([Fraction(1)])
        for level in range(len(features) - 1, -1, -1):
            leaf = leaves[level] * ones * (level >= place)
            absent = shares[level] * worths + (1 - shares[level]) * leaf
            if level == place:
                worths = worths - absent
            else:
                worths = np.append(absent, 0) + np.append(0, worths)
                ones = np.append(ones, 0) + np.append(0, ones)
        n = len(features)
        exact = sum(worth / (n * comb(n - 1, k)) for k, worth in enumerate(worths))
        assert result.values[0, features[place]] == pytest.approx(float(exact), abs=1e-13)
    assert result.values.sum() + result.base_values[0] == pytest.approx(targets[-1], abs=1e-12)


def test_a_pipelines_encoded_columns_count_as_one_feature():
    rows = loans(missing=False)[0]
    steps = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["region"]), (StandardScaler(), ["income", "debt"])
    )
    model = make_pipeline(steps, DecisionTreeRegressor(max_depth=6, random_state=0)).fit(
        rows, SCORE
    )
    inner = bs.explain(model[-1], steps.transform(rows[:8]), groups={"region": list(range(5))})
    expected = inner.to_frame(wide=True)[["x5", "region", "x6"]]
    explainer = bs.Explainer(model)
    for i in (0, 5):  # the second call has other cells than those that the reading was checked on
        found = explainer.explain(rows[i : i + 1]).values[0]
        np.testing.assert_allclose(found, [*expected.iloc[i], 0, 0], atol=1e-12)


def test_sums_of_models_have_the_sums_of_their_values():
    members = [("a", lightgbm.LGBMRegressor(**LIGHT)), ("b", DecisionTreeRegressor(max_depth=4))]
    vote = ensemble.VotingRegressor(members, weights=[1, 3]).fit(PLAIN, SCORE)
    a, b = (bs.explain(member, PLAIN[:5]) for member in vote.estimators_)
    result = bs.explain(vote, PLAIN[:5])
    np.testing.assert_allclose(result.values, (a.values + 3 * b.values) / 4, atol=1e-12)
    np.testing.assert_allclose(result.base_values, (a.base_values + 3 * b.base_values) / 4)


def test_an_ensemble_and_refits():
    refits = bs.Ensemble.bootstrap(BOOSTED, FRAME, LABELS[2], 3)
    each = np.array([bs.explain(member, FRAME[:4]).values for member in refits])
    np.testing.assert_allclose(bs.explain(refits, FRAME[:4]).values, each.mean(axis=0))
    result = bs.explain(BOOSTED, FRAME[:4], refits=refits)
    np.testing.assert_array_equal(result.values, bs.explain(BOOSTED, FRAME[:4]).values)
    np.testing.assert_allclose(result.refits.members, each)


def test_outputs_and_targets():
    raw = bs.explain(BOOSTED, FRAME[:9])
    assert raw.values.shape == (9, 5)
    np.testing.assert_array_equal(bs.explain(BOOSTED, FRAME[:9], output=0).values, -raw.values)
    signs = 2 * BOOSTED.predict(FRAME[:9])[:, None] - 1
    predicted = bs.explain(BOOSTED, FRAME[:9], target="predicted")
    np.testing.assert_array_equal(predicted.values, signs * raw.values)


@pytest.mark.parametrize(
    "form", [np.asarray, csr_matrix, lambda x: x.tolist(), lambda x: x[0], lambda x: x[0].tolist()]
)
def test_tables_of_any_kind(form):
    cells = PLAIN.to_numpy()
    model = DecisionTreeRegressor(max_depth=5, random_state=0).fit(cells, SCORE)
    explainer = bs.Explainer(model)
    for rows in (cells[:3].round(), cells[3:6]):
        found = explainer.explain(form(rows)).values
        np.testing.assert_array_equal(found, bs.explain(model, rows).values[: len(found)])


def test_a_result_names_its_game_and_scale_and_is_saved_and_refined(tmp_path):
    result = bs.explain(BOOSTED, FRAME[:6], checkpoint=tmp_path / "checkpoint")
    result.save(tmp_path / "result")
    loaded = bs.load(tmp_path / "result")
    np.testing.assert_array_equal(loaded.values, result.values)
    settings = json.loads(json.dumps(loaded.settings))
    assert [settings[key] for key in ("game", "link", "background")] == [
        *("path-dependent", "margin", None)
    ]
    for text in (repr(loaded), repr(loaded[0].summary())):
        assert "path-dependent" in text.lower()
        assert "raw score" in " ".join(text.split())
    pairs = bs.explain(BOOSTED, FRAME[:6], order=2).interactions.values
    np.testing.assert_array_equal(loaded.refine(BOOSTED, order=2).interactions.values, pairs)
    with pytest.raises(ValueError, match="needs a background"):
        loaded.refine(BOOSTED, noisy=True)
    with pytest.raises(ValueError, match="path-dependent"):
        bs.concat([result, bs.explain(BOOSTED, FRAME[6:9], FRAME, link="margin")])


def test_a_time_limit_leaves_rows_that_refine_fills_in():
    with pytest.warns(UserWarning, match="seconds|time"):
        late = bs.explain(BOOSTED, FRAME, seconds=1e-6)
    assert "time" in set(late.stop_reason)
    np.testing.assert_array_equal(late.refine(BOOSTED).values, bs.explain(BOOSTED, FRAME).values)


@pytest.mark.parametrize(
    "option",
    [
        {"fixed": ["debt"]},
        {"background_weights": [1]},
        {"removal": "gaussian"},
        {"noisy": True},
        {"method": "kernel"},
        {"sampler": "random"},
        {"link": "log"},
    ],
)
def test_an_option_that_the_game_lacks_is_refused(option):
    with pytest.raises(ValueError, match=r"needs a background, because .*background=train"):
        bs.explain(BOOSTED, FRAME[:2], **option)


def test_other_models_are_refused_with_the_reason():
    isotonic = CalibratedClassifierCV(BOOSTED, method="isotonic", cv=2).fit(PLAIN, LABELS[2])
    for model, why in (
        (lambda x: x.sum(axis=1), "is a function"),
        (LinearRegression().fit(PLAIN, SCORE), "has no trees"),
        (isotonic, "not a sum of leaves"),
        (isotonic.calibrated_classifiers_[0].estimator.predict_proba, "pass the estimator itself"),
    ):
        with pytest.raises(ValueError, match=f"needs a background, because .*{why}"):
            bs.explain(model, PLAIN[:2])


def test_rows_that_the_model_refuses_get_its_own_error_and_spoil_no_explainer():
    model = DecisionTreeRegressor(max_depth=3).fit(PLAIN, SCORE)
    explainer = bs.Explainer(model)
    with pytest.raises(ValueError, match="debt"):
        explainer.explain(PLAIN[:2].drop(columns="debt"))
    assert explainer.explain(PLAIN[:2]).values.shape == (2, 5)


def count_readings(monkeypatch):
    from bayeshap._backends.trees import boosters

    readings, read = [], boosters.read_lightgbm
    monkeypatch.setattr(boosters, "read_lightgbm", lambda m: readings.append(m) or read(m))
    return readings


def test_unpickled_copies_read_the_model_once_for_all_threads_and_dtypes(monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    expected, pickled = bs.explain(BOOSTED, FRAME[:40]).values, pickle.dumps(bs.Explainer(BOOSTED))
    readings = count_readings(monkeypatch)
    parts = [FRAME[i : i + 4] for i in range(0, 40, 4)]
    parts = [part.assign(region=part["region"].cat.remove_unused_categories()) for part in parts]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda part: pickle.loads(pickled).explain(part).values, parts))
    np.testing.assert_array_equal(np.concatenate(found), expected)
    assert len(readings) == 1


def test_copies_share_no_work_across_a_new_fit():
    model = DecisionTreeRegressor(max_depth=3).fit(PLAIN, SCORE)
    explainer = bs.Explainer(model)
    pickled, before = pickle.dumps((model, explainer)), explainer.explain(PLAIN[:2]).values
    own, first = pickle.loads(pickled)
    np.testing.assert_array_equal(first.explain(PLAIN[:2]).values, before)
    for each in (own, model):
        each.fit(PLAIN, 2 * SCORE)
    for copy, factor in (
        (first, 2),
        (pickle.loads(pickle.dumps(explainer)), 2),
        (pickle.loads(pickled)[1], 1),
    ):
        np.testing.assert_allclose(copy.explain(PLAIN[:2]).values, factor * before, atol=1e-12)


@pytest.mark.slow
def test_dask_scores_partitions_to_parquet_and_reads_the_model_once_a_worker(tmp_path):
    import dask.dataframe as dd
    from distributed import Client

    def start_counting():
        from bayeshap._backends.trees import boosters

        read, boosters.readings = boosters.read_lightgbm, []
        boosters.read_lightgbm = lambda model: boosters.readings.append(1) or read(model)

    def readings():
        from bayeshap._backends.trees import boosters

        return len(boosters.readings)

    def score(rows, explainer):
        return explainer.explain(rows).to_frame(wide=True) if len(rows) else empty

    dd.from_pandas(FRAME.rename_axis("loan"), npartitions=8).to_parquet(tmp_path / "rows")
    explainer = bs.Explainer(BOOSTED)
    expected = explainer.explain(FRAME.rename_axis("loan")).to_frame(wide=True)
    empty = expected[:0]
    with Client(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        client.run(start_counting)
        rows = dd.read_parquet(tmp_path / "rows")
        values = rows.map_partitions(score, explainer, meta=empty)
        values.to_parquet(tmp_path / "values")
        assert max(client.run(readings).values()) == 1
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "values").sort_index(), expected)
