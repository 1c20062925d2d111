"""Estimators of each library, as they are handed in."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans, MeanShift
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayeshap as bs

X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=["a", "b", "c"])
SCORE = X.a + X.b * X.c
TWO, THREE, COUNT = (SCORE > 0) * 1, np.digitize(SCORE, [-0.5, 0.5]), np.exp(SCORE / 2).round()
LABELS = np.c_[TWO, X.b > 0, X.c > 0] * 1
ROW, BACKGROUND = X[10:11], X[:4]
CAT = {"iterations": 4, "depth": 2, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
LGB = {"n_estimators": 4, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 4, "n_jobs": 1}


def assert_explains(model, function, **options):
    """The values are those of the plain function."""
    found = bs.explain(model, ROW, BACKGROUND, method="exact", **options)
    plain = bs.explain(lambda t: np.asarray(function(t)), ROW, BACKGROUND, method="exact")
    assert found.values.shape == plain.values.shape
    assert abs(plain.values).max() > 1e-3
    np.testing.assert_allclose(found.values, plain.values, atol=1e-5)
    return found


def booster(y, **options):
    return xgb.train({"nthread": 1, **options}, xgb.DMatrix(X, y), 4)


def raw(model):
    return lambda t: model.predict(xgb.DMatrix(t), output_margin=True)


@pytest.mark.parametrize("y", [TWO, THREE])
def test_the_margin_of_boosted_classifiers(y):
    light = lgb.LGBMClassifier(**LGB).fit(X, y)
    for model in (light, light.booster_, light.predict_proba):
        assert_explains(model, lambda t: light.predict(t, raw_score=True), link="margin")
    extreme = xgb.XGBClassifier(**XGB).fit(X, y)
    for model in (extreme, extreme.get_booster()):
        assert_explains(model, raw(extreme.get_booster()), link="margin")
    cat = CatBoostClassifier(**CAT).fit(X, y)
    assert_explains(cat, lambda t: cat.predict(t, "RawFormulaVal"), link="margin")


def test_the_margin_is_found_through_searches_and_pipelines():
    pipeline = make_pipeline(StandardScaler(), "passthrough", xgb.XGBClassifier(**XGB))
    search = GridSearchCV(pipeline, {"xgbclassifier__max_depth": [2]}, cv=2).fit(X, THREE)
    best = search.best_estimator_
    found = assert_explains(search, lambda t: best.predict(t, output_margin=True), link="margin")
    assert found.output_names == ["0", "1", "2"]


def test_the_margin_of_a_count_model_is_its_logarithm():
    for model in (
        PoissonRegressor().fit(X, COUNT),
        HistGradientBoostingRegressor(loss="poisson", max_iter=3).fit(X, COUNT),
        CatBoostRegressor(loss_function="Poisson", **CAT).fit(X, COUNT),
        sm.GLM(COUNT, X, sm.families.Poisson()).fit(),
        smf.poisson("n ~ a + b * c", X.assign(n=COUNT)).fit(disp=0),
    ):
        for link in ("margin", "log"):
            assert_explains(model, lambda t, m=model: np.log(m.predict(t)), link=link)
    for model in (Ridge().fit(X, SCORE), sm.OLS(SCORE, X).fit()):
        assert_explains(model, model.predict, link="margin")


def test_a_binary_margin_serves_either_class():
    model = LogisticRegression().fit(X, np.where(TWO, "good", "bad"))
    margin = model.decision_function
    assert_explains(model, margin, link="margin")
    assert_explains(model, margin, link="margin", output="good")
    assert_explains(model, lambda t: -margin(t), link="margin", output="bad")


@pytest.mark.parametrize("y", [TWO, THREE])
def test_the_log_loss_of_margins_and_logarithms(y):
    model = LogisticRegression().fit(X, y)
    own = model.predict_proba(ROW)[0, y[10]]
    for link in ("margin", "log"):
        result = bs.explain_loss(model, ROW, [y[10]], BACKGROUND, link=link)
        assert result.predictions == pytest.approx(np.log(own))


def test_a_model_without_a_margin_is_refused():
    forest = RandomForestClassifier(2).fit(X, TWO)
    calibrated = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, TWO)
    for model in (forest, calibrated, lambda t: t.a):
        with pytest.raises(ValueError, match=r"has none.*link='logit'"):
            bs.explain(model, ROW, BACKGROUND, link="margin")


def test_regressors_and_rankers_are_not_taken_for_classifiers():
    for model in (
        make_pipeline(StandardScaler(), CatBoostRegressor(**CAT)).fit(X, SCORE),
        CatBoostRegressor(loss_function="MultiRMSE", **CAT).fit(X, np.c_[SCORE, X.b]),
        CatBoostRanker(**CAT).fit(X, TWO, group_id=np.arange(90) // 10),
        lgb.LGBMRanker(**LGB).fit(X, TWO, group=[10] * 9),
        xgb.XGBRanker(**XGB).fit(X, TWO, qid=np.arange(90) // 10),
    ):
        assert_explains(model, model.predict)
        assert_explains(model, model.predict, link="margin")


def test_boosters_as_they_are():
    linear = booster(SCORE, booster="gblinear")
    assert_explains(linear, raw(linear))
    assert_explains(linear.predict, raw(linear))
    general = CatBoost({"loss_function": "Logloss", **CAT}).fit(X, TWO)
    assert_explains(general, lambda t: general.predict(t, "Probability"))


def test_a_multilabel_classifier_has_an_output_for_each_label():
    for model in (
        MultiOutputClassifier(LogisticRegression()),
        RandomForestClassifier(3, random_state=0),
    ):
        model.fit(X, LABELS)
        assert_explains(model, lambda t, m=model: np.hstack(m.predict_proba(t))[:, 1::2])
    model = xgb.XGBClassifier(**XGB).fit(X, LABELS)
    assert_explains(model, lambda t: model.predict_proba(t)[:, 2], output=2)


@pytest.mark.parametrize(
    "classifier",
    [
        MultiOutputClassifier(LogisticRegression()),
        OneVsRestClassifier(LogisticRegression()),
        xgb.XGBClassifier(**XGB),
        CatBoostClassifier(loss_function="MultiLogloss", **CAT),
    ],
)
@pytest.mark.parametrize("y", [[1, 0, 0], [1, 0, 1]])
def test_the_loss_of_a_multilabel_classifier_adds_up_over_labels(classifier, y):
    model = make_pipeline(StandardScaler(), classifier).fit(X, LABELS)
    chances = bs.explain(model, ROW, BACKGROUND).predictions[0]
    own = np.log(np.where(y, chances, 1 - chances))

    def worth(labels, **options):
        return bs.explain_loss(model, ROW, [labels], BACKGROUND, **options).predictions[0]

    for link in (None, "logit", "log", "margin"):
        assert worth(y, link=link) == pytest.approx(own.sum(), rel=1e-5)
    assert worth(y, loss="squared") == pytest.approx(-((chances - y) ** 2).sum())
    for label in range(3):
        assert worth(y[label], output=label, loss="log") == pytest.approx(own[label])


def test_a_classifier_of_several_targets_names_target_and_class():
    model = MultiOutputClassifier(LogisticRegression()).fit(X, np.c_[TWO, THREE])
    found = assert_explains(model, lambda t: np.hstack(model.predict_proba(t)))
    assert found.output_names == ["0=0", "0=1", "1=0", "1=1", "1=2"]


def test_the_obvious_score_stands_in_for_labels_with_a_warning():
    means = make_pipeline(StandardScaler(), KMeans(3, n_init=1, random_state=0)).fit(X)
    forest = IsolationForest(n_estimators=5, random_state=0).fit(X)
    classes = booster(THREE, objective="multi:softmax", num_class=3)
    hinge = booster(TWO, objective="binary:hinge")
    for model, score in (
        (means, means.transform),
        (forest, forest.decision_function),
        (classes, lambda t: softmax(raw(classes)(t), axis=1)),
        (hinge, raw(hinge)),
    ):
        with pytest.warns(UserWarning, match="predicts .*labels"):
            assert_explains(model, score)


def test_labels_without_an_obvious_score_are_refused():
    for model in (
        MeanShift(bandwidth=2, bin_seeding=True).fit(X),
        KMeans(2, n_init=1).fit(X).predict,
        MeanShift().fit_predict,
        GaussianMixture(2, random_state=0).fit(X).predict,
        MultiOutputClassifier(SVC()).fit(X, LABELS),
        RandomForestClassifier(2).fit(X, LABELS).predict,
    ):
        with pytest.raises(ValueError, match=r"labels.*Explain a score"):
            bs.explain(model, ROW, BACKGROUND)


def test_margins_of_pairs_are_not_named_as_classes_inside_a_pipeline():
    model = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    model.fit(X, np.array([*"xyz"])[THREE])
    assert bs.explain(model, ROW, BACKGROUND, link="margin").output_names == [*"012"]


def test_margins_of_pairs_warn_where_their_numbers_look_like_classes():
    model = SVC(decision_function_shape="ovo").fit(X, THREE)
    with pytest.warns(UserWarning, match="pairs of classes"):
        bs.explain(model, ROW, BACKGROUND, link="margin", output=2)


def test_proportional_hazards_give_their_log_ratio():
    fit = sm.PHReg(np.exp(SCORE), X).fit()
    assert_explains(fit, lambda t: t @ np.asarray(fit.params))


def test_a_statsmodels_model_must_be_fitted():
    with pytest.raises(TypeError, match=r"model.fit\(\)"):
        bs.explain(sm.OLS(SCORE, X), ROW, BACKGROUND)
