"""Estimators that hold others are read from their members: sums are exact, the rest compiled."""

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from scipy.special import logit
from sklearn import ensemble, linear_model, svm, tree
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.compose import TransformedTargetRegressor as Target
from sklearn.compose import make_column_transformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from tree_cases import enumerated, loans
from truth import assert_covers

import bayeshap as bs

FRAME, SCORE = loans(missing=False)
NUMBERS = loans(categories=False, missing=False)[0]
LIGHT = {"n_estimators": 4, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
BOOSTED, CLASSIFIER = lightgbm.LGBMRegressor(**LIGHT), lightgbm.LGBMClassifier(**LIGHT)
FOREST = ensemble.RandomForestClassifier(3, max_depth=4, random_state=0)
SHALLOW = tree.DecisionTreeRegressor(max_depth=3, random_state=0)
LOGISTIC, RIDGE = linear_model.LogisticRegression(), linear_model.Ridge()
LABELS = {
    "number": SCORE,
    "numbers": np.column_stack([SCORE, SCORE**2]),
    "positive": np.exp(SCORE),
    "two": np.array(["good", "bad"])[(SCORE > 0) * 1],
    "flags": (SCORE > 0) * 1,
    "three": np.array([7, 1, 4])[np.digitize(SCORE, [-0.5, 0.5])],
}
LINKS = {None: np.asarray, "logit": logit, "log": np.log, "margin": np.asarray}


def encoded(final):
    step = make_column_transformer(
        (pre.OneHotEncoder(), ["plan", "region"]), remainder=pre.StandardScaler()
    )
    return make_pipeline(step, final)


def named(*members):
    return [(f"member{number}", member) for number, member in enumerate(members)]


def vote(*members, **options):
    return ensemble.VotingRegressor(named(*members), **options)


def stack(*members):
    return ensemble.StackingClassifier(named(*members), cv=2)


def bag(member, kind=ensemble.BaggingRegressor, **options):
    return kind(member, 4, max_features=0.7, random_state=0, **options)


ADA = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=6)
# The model, its labels, the link, and whether it takes categories.
SUMS = {
    "a vote": (vote(BOOSTED, SHALLOW, "drop", RIDGE, weights=[1, 2, 9, 3]), "number", None, False),
    "a vote of pipelines": (vote(encoded(RIDGE), encoded(SHALLOW), BOOSTED), "number", None, True),
    "a pipeline of a bag": (encoded(bag(SHALLOW, bootstrap_features=True)), "number", None, True),
    "a bag of pipelines": (bag(make_pipeline(pre.MinMaxScaler(), RIDGE)), "number", None, False),
    "a bag of boosters": (bag(BOOSTED), "number", None, False),
    "a bag that misses classes": (
        bag(None, ensemble.BaggingClassifier, max_samples=4), "three", None, False
    ),
    "a stack": (
        ensemble.StackingRegressor(named(BOOSTED, bag(SHALLOW)), cv=2, passthrough=True),
        "number", None, False,
    ),
    "a stack of classifiers": (stack(FOREST, svm.LinearSVC()), "two", "logit", False),
    "sigmoid calibration": (Calibrated(CLASSIFIER, cv=2, ensemble=False), "two", "logit", True),
    "a calibrated pipeline": (
        Calibrated(encoded(svm.LinearSVC()), cv=2, ensemble=False), "two", "logit", True
    ),
    "AdaBoost": (ADA, "two", "logit", False),
    "AdaBoost's classes": (ADA, "three", "margin", False),
    "a scaled target": (Target(BOOSTED, transformer=pre.MinMaxScaler()), "number", None, True),
    "a logarithmic target": (
        Target(vote(BOOSTED, RIDGE), func=np.log, inverse_func=np.exp), "positive", "log", False
    ),
    "several targets": (MultiOutputRegressor(BOOSTED), "numbers", None, True),
}  # fmt: skip
FUNCTIONS = {
    "isotonic folds": (Calibrated(CLASSIFIER, method="isotonic", cv=3), "two", None, True),
    "sigmoid folds": (Calibrated(encoded(FOREST), cv=2), "two", "logit", True),
    "calibrated classes": (Calibrated(LOGISTIC, method="isotonic", cv=2), "three", None, False),
    "calibrated float32": (
        Calibrated(xgboost.XGBClassifier(n_estimators=3, n_jobs=1), method="isotonic", cv=2),
        "flags", None, False,
    ),
    "a soft vote": (
        ensemble.VotingClassifier(named(CLASSIFIER, FOREST, LOGISTIC), voting="soft"),
        "three", None, False,
    ),
    "a stack of probabilities": (stack(CLASSIFIER, FOREST), "two", None, False),
    "one against the rest": (OneVsRestClassifier(CLASSIFIER), "three", None, True),
    "a median": (ensemble.AdaBoostRegressor(n_estimators=6, random_state=0), "number", None, False),
    "a root": (Target(BOOSTED, func=np.sqrt, inverse_func=np.square), "positive", None, True),
    "a power": (Target(SHALLOW, transformer=pre.PowerTransformer()), "positive", None, False),
    "isolation": (
        ensemble.IsolationForest(n_estimators=5, max_features=3, random_state=0),
        "number", "margin", False,
    ),
}  # fmt: skip


def fitted(case):
    model, labels, link, categories = case
    frame = FRAME if categories else NUMBERS
    model = clone(model).fit(frame, LABELS[labels])
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    predict = getattr(model, "decision_function" if link == "margin" else method)
    return model, frame, link, lambda x: LINKS[link](predict(x))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", SUMS)
def test_a_sum_of_sums_is_exact(name):
    model, frame, link, predict = fitted(SUMS[name])
    result = bs.explain(model, frame[:2], frame[2:14], link=link)
    assert "Computed from the model's" in repr(result)
    expected = enumerated(predict, frame[:2], frame[2:14])
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_sums_is_evaluated_by_us(name):
    model, frame, link, predict = fitted(FUNCTIONS[name])
    result = bs.explain(model, frame[:2], frame[2:14], link=link, method="exact")
    expected = enumerated(predict, frame[:2], frame[2:14])
    np.testing.assert_allclose(result.values, expected, atol=1e-5 if "32" in name else 1e-9)
    result = bs.explain(model, frame[:1], frame, link=link, budget=2000)
    assert "own evaluation" in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["isotonic folds", "a soft vote", "a median", "isolation"])
def test_intervals_of_a_function_of_sums_cover(name):
    model, frame, link, predict = fitted(FUNCTIONS[name])
    result = bs.explain(model, frame[:80], frame, link=link, budget=1500)
    exact, (lower, upper) = enumerated(predict, frame[:80], frame), result.interval(0.95)
    held = (lower - 1e-9 <= exact) & (exact <= upper + 1e-9)
    assert_covers(held.reshape(80, -1).mean(axis=1), 0.95)


def test_trees_that_take_absent_cells_for_missing_beside_terms_that_take_them_for_zero():
    model = vote(xgboost.XGBRegressor(n_estimators=3, n_jobs=1), RIDGE)
    X = NUMBERS.to_numpy()
    model.fit(csr_matrix(X), SCORE)
    result = bs.explain(model, csr_matrix(X[:2]), csr_matrix(X[2:14]))
    assert "Computed from the model's" in repr(result)
    expected = enumerated(lambda x: model.predict(csr_matrix(x)), X[:2], X[2:14])
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-6)


def test_groups_fixed_columns_and_pairs_of_trees_with_terms():
    model, frame, _, predict = fitted(SUMS["a vote"])
    options = {"groups": {"money": ["income", "debt"]}, "fixed": ["plan"], "order": 2}
    result = bs.explain(model, frame[:2], frame[2:14], **options)
    expected = bs.explain(predict, frame[:2], frame[2:14], method="exact", **options)
    assert "5 trees and coefficients" in " ".join(repr(result).split())
    np.testing.assert_allclose(result.values, expected.values, atol=1e-9)
    np.testing.assert_allclose(result.interactions.values, expected.interactions.values, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (vote(SHALLOW, KNeighborsRegressor()), "KNeighborsRegressor is not among"),
        (ensemble.StackingRegressor(named(RIDGE), SHALLOW, cv=2), "of its stack is not linear"),
    ],
)
def test_one_member_that_is_not_read_makes_a_black_box(model, said):
    result = bs.explain(model.fit(NUMBERS, SCORE), NUMBERS[:1], NUMBERS[1:4])
    assert said in " ".join(repr(result).split())


NESTED = st.recursive(
    st.sampled_from([BOOSTED, SHALLOW, RIDGE, xgboost.XGBRegressor(n_estimators=2, n_jobs=1)]),
    lambda inner: st.one_of(
        st.builds(vote, inner, inner, weights=st.just([1, 3])),
        st.builds(lambda one: bag(one).set_params(n_estimators=2), inner),
        st.builds(lambda one: make_pipeline(pre.RobustScaler(), one), inner),
        st.builds(lambda one: Target(one, transformer=pre.StandardScaler()), inner),
        st.builds(lambda *two: ensemble.StackingRegressor(named(*two), cv=2), inner, inner),
    ),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=30)
@given(NESTED)
def test_wrappers_nested_at_random_are_exact(model):
    model = clone(model).fit(NUMBERS, SCORE)
    result = bs.explain(model, NUMBERS[:2], NUMBERS[2:12])
    assert "Computed from" in " ".join(repr(result).split())
    expected = enumerated(model.predict, NUMBERS[:2], NUMBERS[2:12])
    np.testing.assert_allclose(result.values, expected, atol=1e-5)
