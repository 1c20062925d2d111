"""A reading is right by construction, a wrong one is caught, and a changed model is noticed."""

import pickle

import catboost
import category_encoders
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit
from sklearn import ensemble, linear_model, tree
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from tree_cases import enumerated, loans

import bayeshap as bs
from bayeshap._backends import pipeline
from bayeshap._backends.trees import scikit

FRAME, SCORE = loans(missing=False)
NUMBERS = loans(categories=False, missing=False)[0]
LIGHT = {"n_estimators": 4, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 4, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
HAS_CATEGORIES = "categorical_features" in tree.DecisionTreeRegressor().get_params()


def summary(result):
    return " ".join(repr(result).split())


def assert_right(model, predict, frame, said="Computed from", tolerance=1e-9, **options):
    result = bs.explain(model, frame[:2], frame[2:12], **options)
    assert said in summary(result)
    expected = enumerated(predict, frame[:2], frame[2:12])
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=tolerance)


STEPS = {
    "scaled": pre.StandardScaler,
    "as it is": lambda: "passthrough",
    "dropped": lambda: "drop",
    "imputed": lambda: SimpleImputer(add_indicator=True),
    "twice": lambda: make_union(pre.MinMaxScaler(), pre.FunctionTransformer(np.tanh)),
    "one-hot": lambda: make_pipeline(
        pre.FunctionTransformer(np.rint), pre.OneHotEncoder(handle_unknown="ignore")
    ),
}
FINALS = {
    "Computed from the model's coefficients": linear_model.Ridge,
    "Computed from the model's tree": lambda: tree.DecisionTreeRegressor(random_state=0),
    "Computed from the model's 3 trees": lambda: ensemble.BaggingRegressor(None, 3, random_state=0),
    "last step ran as a black box": lambda: KNeighborsRegressor(1),
}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**16),
    kinds=st.lists(st.sampled_from(list(STEPS)), min_size=2, max_size=2),
    remainder=st.sampled_from(["drop", "passthrough"]),
    said=st.sampled_from(list(FINALS)),
    by_number=st.booleans(),
    around=st.sampled_from([None, "pipeline", "union"]),
)
def test_exact_is_enumeration_with_extra_reordered_and_rare_columns(
    seed, kinds, remainder, said, by_number, around
):
    rng, names = np.random.default_rng(seed), ["a", "b", "c", "rare"]
    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=names).assign(rare=np.arange(60) < 2)
    frame = frame.astype(float)[rng.permutation(names)]
    order = [frame.columns.get_loc(name) if by_number else name for name in names]
    parts = [(kind + str(i), STEPS[kind](), [order[i]]) for i, kind in enumerate(kinds)]
    step = ColumnTransformer([*parts, ("flag", pre.MaxAbsScaler(), order[3:])], remainder=remainder)
    step = {"pipeline": make_pipeline, "union": make_union}.get(around, lambda one: one)(step)
    labels = frame.a + frame.b * frame.c - 8 * frame.rare
    model = make_pipeline(step, FINALS[said]()).fit(frame, labels)

    # Only the first row has the flag. The id column is new, and the order is another.
    table = frame.assign(id=rng.permutation(60) * 1.0)[rng.permutation([*names, "id"])]
    rows, background = table.iloc[[*range(10, 40), 0]], table[50:53]
    result = bs.explain(model, rows, background, method="exact")
    assert said in summary(result)
    expected = enumerated(model.predict, rows[-2:], background)
    np.testing.assert_allclose(result.values[-2:], expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("final", [linear_model.Ridge(), KNeighborsRegressor(1)])
@pytest.mark.parametrize("flagged", [0, 777])  # an explained row, or a background row
def test_a_column_given_to_the_wrong_source_is_caught_however_rare(final, flagged, monkeypatch):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:, 2] = np.arange(1000) == flagged
    model = make_pipeline(pre.StandardScaler(), final).fit(X, X @ [1, 1, 9])
    monkeypatch.setattr(pipeline, "_by_position", lambda step, columns: np.array([0, 1, 1]))
    result = bs.explain(model, X[:1], X[1:], budget=2000)
    assert "black box, because its steps do not work column by column" in summary(result)


@pytest.mark.parametrize("field", ["threshold", "missing_left"])
def test_a_misread_split_that_no_background_row_reaches_is_caught(field, monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = X[:, 0] + 9 * (X[:, :3] > 1).all(axis=1) * (1 + (X[:, 3] > 0))
    model, read = (
        tree.DecisionTreeRegressor(max_leaf_nodes=24, random_state=0).fit(X, y),
        scikit._tree,
    )

    def misread(*arguments):
        found = read(*arguments)
        wrong = np.array(getattr(found, field))
        wrong[found.feature == 3] = 1 - wrong[found.feature == 3]
        return type(found)(**vars(found) | {field: wrong})

    monkeypatch.setattr(scikit, "_tree", misread)
    calm = X[(X < 0).all(axis=1)]
    assert "its answers differ" in summary(bs.explain(model, calm[:1], calm[1:20]))


def squared_error(labels, scores):
    return scores - labels, np.ones(len(labels))


class Fitted(ensemble.RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(X[:200], y[:200])


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMRegressor(**LIGHT, objective=squared_error),
        xgboost.XGBRegressor(n_estimators=3, n_jobs=1, objective=squared_error),
        Fitted(3, max_depth=3),
    ],
)
def test_how_trees_were_fitted_does_not_matter(model):
    assert_right(model.fit(NUMBERS, SCORE), model.predict, NUMBERS, tolerance=1e-5)


@pytest.mark.skipif(not HAS_CATEGORIES, reason="needs scikit-learn 1.10")
@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
def test_categorical_splits_of_scikit_learn(kind):
    model = kind(3, max_depth=5, categorical_features=["region", "plan"], random_state=0)
    assert_right(model.fit(loans()[0], SCORE), model.predict, loans()[0])


def test_quantiles_that_cross_are_explained_as_predicted():
    options = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55], "n_jobs": 1}
    model = xgboost.XGBRegressor(n_estimators=8, **options).fit(NUMBERS, SCORE)
    assert_right(model, model.predict, NUMBERS, "", 1e-5)


def test_small_amounts_under_a_log_link_are_no_probabilities():
    model = xgboost.XGBRegressor(n_estimators=4, objective="reg:gamma", n_jobs=1)
    model.fit(NUMBERS, 1e-7 * np.exp(SCORE))
    assert_right(model, lambda x: np.log(model.predict(x)), NUMBERS, tolerance=1e-4, link="log")


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(3, max_depth=4, random_state=0),
        MultiOutputRegressor(lightgbm.LGBMRegressor(**LIGHT)),
    ],
)
def test_targets_of_very_different_sizes_each_keep_their_precision(model):
    sizes = np.array([1e12, 1e-4])
    model.fit(NUMBERS, np.column_stack([SCORE, NUMBERS.debt]) * sizes)
    found = bs.explain(model, NUMBERS[:2], NUMBERS[2:12]).values
    expected = enumerated(model.predict, NUMBERS[:2], NUMBERS[2:12])
    np.testing.assert_allclose(found / sizes, expected / sizes, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("data", "options", "said"),
    [
        ({"categorical_feature": [1]}, {}, "both as a category and as a number"),
        ({}, {"zero_as_missing": True}, "take 0 for missing, and others do not"),
    ],
)
def test_boosting_that_went_on_with_another_coding_of_its_columns(data, options, said):
    cells, usual = NUMBERS.to_numpy(float), {"verbose": -1, "num_threads": 1}
    first = lightgbm.train(usual, lightgbm.Dataset(cells, cells[:, 1]), 2)
    options = usual | options | {"min_data_per_group": 5}
    later = lightgbm.Dataset(cells, 9 * (cells[:, 1] % 2), **data)
    model = lightgbm.train(options, later, 2, init_model=first)
    assert_right(model, model.predict, cells, said)


def test_the_margin_of_a_lightgbm_forest_is_its_log_odds():
    model = lightgbm.LGBMClassifier(**LIGHT, boosting_type="rf", subsample=0.6, subsample_freq=1)
    model.fit(NUMBERS, SCORE > 0)
    assert_right(model, lambda x: logit(model.predict_proba(x)[:, 1]), NUMBERS, link="margin")
    assert_right(model.booster_, model.booster_.predict, NUMBERS, "own evaluation")


def test_the_first_class_under_a_custom_objective_has_the_negative_score():
    model = lightgbm.LGBMClassifier(**LIGHT, objective=squared_error).fit(NUMBERS, (SCORE > 0) * 1)
    with pytest.warns(UserWarning, match="raw scores are explained"):
        assert_right(model, lambda x: -model.predict(x, raw_score=True), NUMBERS, output=0)


def test_boosters_of_cross_validation_are_pointed_to_an_ensemble():
    with pytest.raises(TypeError, match=r"Ensemble\(model.boosters\)"):
        bs.explain(lightgbm.CVBooster(), NUMBERS[:1], NUMBERS)


@pytest.mark.parametrize(
    "model",
    [
        catboost.CatBoostRegressor(**CAT),
        ensemble.HistGradientBoostingRegressor(max_iter=4, categorical_features=["plan"]),
    ],
)
def test_estimators_that_find_their_columns_by_name(model):
    model.fit(NUMBERS, SCORE)
    assert_right(model, model.predict, NUMBERS.assign(id=np.arange(300.0)).iloc[:, ::-1])


@pytest.mark.parametrize("name", ["OneHot", "Binary", "Helmert", "Target", "Count", "RankHot"])
def test_steps_of_category_encoders(name):
    encoder = getattr(category_encoders, f"{name}Encoder")
    frame = FRAME.astype({"region": object, "plan": int})
    model = make_pipeline(encoder(cols=["plan", "region"]), linear_model.Ridge())
    assert_right(model.fit(frame, SCORE), model.predict, frame)


def test_a_warm_explainer_asks_the_model_only_about_rows_unlike_the_background(monkeypatch):
    explainer = bs.Explainer(linear_model.Ridge().fit(NUMBERS, SCORE), NUMBERS)
    first, sizes, predict = explainer.explain(NUMBERS[:3]), [], linear_model.Ridge.predict
    monkeypatch.setattr(
        linear_model.Ridge, "predict", lambda self, x: sizes.append(len(x)) or predict(self, x)
    )
    assert (explainer.explain(NUMBERS[:3]).values == first.values).all()
    assert not sizes
    with pytest.raises(ValueError, match="NaN"):
        explainer.explain(NUMBERS[:3].assign(debt=[0, np.nan, 0]))


def _leaf(model):
    model.estimators_[1].tree_.value[-1] += 50


def _grown(model):
    model.set_params(n_estimators=5, warm_start=True).fit(NUMBERS, -SCORE)


EDITS = {
    "a leaf": (ensemble.RandomForestRegressor(2, random_state=0), _leaf),
    "a warm start": (ensemble.RandomForestRegressor(2, max_depth=3, random_state=0), _grown),
    "a coefficient": (linear_model.Ridge(), lambda model: model.coef_.put(2, 0)),
    "a step": (
        make_pipeline(pre.StandardScaler(), KNeighborsRegressor(1)),
        lambda model: model[0].scale_.put(2, 0.1),
    ),
    "LightGBM's leaf": (
        lightgbm.LGBMRegressor(**LIGHT),
        lambda model: model.booster_.set_leaf_output(3, 5, 0.01),
    ),
    "XGBoost's rounds": (
        xgboost.XGBRegressor(n_estimators=4, n_jobs=1),
        lambda model: model.get_booster().set_attr(best_iteration="1"),
    ),
    "CatBoost's scale": (
        catboost.CatBoostRegressor(**CAT),
        lambda model: model.set_scale_and_bias(2.0, 0.0),
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_explainer_follows_a_model_that_is_edited_in_place(name, monkeypatch):
    model, edit = EDITS[name]
    explainer = bs.Explainer(model.fit(NUMBERS, SCORE), NUMBERS[:60])
    explainer.explain(NUMBERS[:1], method="exact" if name == "a step" else "bayes")
    with monkeypatch.context() as patch:  # an unchanged model is not read again
        patch.setattr("bayeshap._backends.check.read_form", None)
        assert "reading it failed" not in summary(explainer.explain(NUMBERS[1:2]))
    edit(model)
    with monkeypatch.context() as patch:  # it is the checksum that notices, and not some input
        patch.setattr("bayeshap._backends.check._Check._agree", lambda *arguments: True)
        result = explainer.explain(NUMBERS[:1], until=bs.Width(absolute=1e-12))
    expected = enumerated(model.predict, NUMBERS[:1], NUMBERS[:60])
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-5)


def test_a_new_fit_of_one_unpickled_pipeline_leaves_the_other_copies_as_they_were():
    model = make_pipeline(pre.StandardScaler(), tree.DecisionTreeRegressor(max_depth=4))
    pickled = pickle.dumps((model.fit(NUMBERS, SCORE), bs.Explainer(model, NUMBERS)))
    (own, first), (_, second) = pickle.loads(pickled), pickle.loads(pickled)
    before = first.explain(NUMBERS[:3]).values
    own.fit(NUMBERS * 1.3, SCORE)
    np.testing.assert_array_equal(second.explain(NUMBERS[:3]).values, before)
