"""`Ensemble.bootstrap`: refits that behave as fits to fresh data."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import bayeshap as bs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
Y = X[:, 0] + RNG.normal(size=120)


def halves(X, y=None, **options):
    return list(bs.Ensemble.bootstrap(lambda X, y: [X, y], X, y, **options))


def test_the_mean_of_a_half_varies_as_that_of_a_fresh_training_set():
    means = [y.mean() for _, y in halves(X, Y, n=400)]
    # A variance from 400 draws has a relative standard error of sqrt(2 / 400).
    assert np.var(means) == pytest.approx(Y.var(ddof=1) / 120, rel=3 * (2 / 400) ** 0.5)


COUNTS = np.r_[np.zeros(100, int), np.ones(16, int), 2, 3, 5, 9]


@pytest.mark.parametrize(
    "estimator",
    [
        DummyRegressor(),
        lambda X, y: DummyRegressor().fit(X, y),
        lambda X, y: DummyRegressor().fit(X, y).predict,
        lambda X, y: lambda batch: y.mean() + batch[:, 0],
    ],
)
def test_a_regressors_rare_counts_are_not_kept_as_classes(estimator):
    refits = bs.Ensemble.bootstrap(estimator, X, COUNTS, n=200)
    means = [getattr(refit, "predict", refit)(np.zeros((1, 2)))[0] for refit in refits]
    variance = COUNTS.var(ddof=1) / 120
    assert np.var(means) == pytest.approx(variance, rel=3 * (2 / 200) ** 0.5)
    assert np.mean(means) == pytest.approx(COUNTS.mean(), abs=3 * (variance / 200) ** 0.5)


@pytest.mark.parametrize(
    "handed",
    [
        lambda model: model,
        lambda model: model.predict_log_proba,
        lambda model: lambda batch: model.predict_log_proba(batch)[:, 5],
        # Functions that do not show their model.
        lambda model: lambda batch, f=model.predict_log_proba: f(batch),
        lambda model: lambda batch, f=model.predict_proba: f(batch)[:, 5],
        lambda model: lambda batch, f=model.predict: f(batch),
    ],
)
def test_a_function_that_fits_a_classifier_gets_every_class(handed):
    classes = set()

    def fit(X, y):
        classes.add(len(set(y)))
        return handed(DummyClassifier().fit(X, y))

    bs.Ensemble.bootstrap(fit, X, COUNTS)
    assert classes == {6}


def test_a_half_repeats_no_row_and_keeps_every_class_and_level_but_not_every_id():
    frame = pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(120)],
            "town": pd.Categorical(np.arange(120) % 40),
            "job": [None, "vet", *["clerk"] * 118],
        }
    )
    y = np.r_[np.zeros(109), np.ones(10), 2]
    found = halves(frame, y)
    for half, labels in found:
        assert len(half) == half.id.nunique() == 60
        assert (half.town.nunique(), half.job.nunique(dropna=False)) == (40, 3)
        assert (np.bincount(labels.astype(int)) >= [5, 5, 1]).all()
    assert len({frozenset(half.id) for half, _ in found}) == 20


def test_clusters_named_by_a_column_of_text_are_halved():
    frame = pd.DataFrame({"patient": np.repeat(list("abcdef"), 20), "dose": Y})
    assert {half.patient.nunique() for half, _ in halves(frame, clusters="patient")} == {3}


def test_an_encoder_knows_a_rare_category_that_is_coded_as_a_number():
    table = np.c_[np.r_[7, np.arange(119) % 3], X[:, 0]]
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    for refit in bs.Ensemble.bootstrap(make_pipeline(encode, Ridge()), table, Y, n=8):
        assert np.isfinite(refit.predict(table)).all()


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda pipeline: pipeline,
        TransformedTargetRegressor,
        lambda pipeline: GridSearchCV(pipeline, {"linearregression__tol": [1e-6]}, cv=2),
    ],
)
def test_weights_reach_the_last_step(wrap, routed):
    weights = np.arange(120) % 2.0
    y = np.where(weights, 3 * X[:, 0], 100)
    with sklearn.config_context(enable_metadata_routing=routed):
        last = LinearRegression()
        if routed:
            last.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        model = wrap(make_pipeline(FunctionTransformer(), last))
        refits = bs.Ensemble.bootstrap(model, X, y, n=2, sample_weight=weights)
    np.testing.assert_allclose(refits[1].predict(X), 3 * X[:, 0], atol=1e-9)


def test_a_search_with_folds_by_group_gets_the_clusters():
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, cv=GroupKFold(3))
    refits = bs.Ensemble.bootstrap(search, X, Y, n=2, clusters=np.arange(120) // 4)
    assert refits[0].best_params_ == {"alpha": 1}
    with pytest.raises(ValueError, match="clusters="):
        bs.Ensemble.bootstrap(search, X, Y)


def test_halves_stop_early_where_the_whole_training_set_would():
    many = RNG.normal(size=(10_002, 1))
    boosting = HistGradientBoostingRegressor(max_bins=8)
    refits = bs.Ensemble.bootstrap(boosting, many, RNG.normal(size=len(many)), n=2)
    assert max(refit.n_iter_ for refit in refits) < 50


def test_workers_have_the_callers_configuration():
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config("threading"):
        refits = bs.Ensemble.bootstrap(make_pipeline(StandardScaler(), Ridge()), X, Y, 2, n_jobs=2)
    assert list(refits[1][-1].feature_names_in_) == ["x0", "x1"]


def test_a_fitted_catboost_with_categories_in_a_pipeline_is_refitted_with_new_seeds():
    frame = pd.DataFrame({"kind": list("abc") * 40, "size": X[:, 0]})
    options = {"iterations": 2, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    last = CatBoostClassifier(cat_features=["kind"], class_weights={0: 1, 1: 2}, **options)
    model = make_pipeline(FunctionTransformer(), last).fit(frame, 1 * (Y > 0))
    refits = bs.Ensemble.bootstrap(model, frame, 1 * (Y > 0), n=3)
    assert len({refit[-1].random_seed_ for refit in [model, *refits]}) == 4
    assert refits[0][-1].get_cat_feature_indices() == [0]


def test_what_would_not_be_trained_again_is_refused():
    shared = Ridge()
    for estimator, words in (
        (lambda X, y: shared.fit(X, y), "same object"),
        (lambda X, y: make_pipeline(StandardScaler(), shared).fit(X, y), "same object"),
        (lambda X, y: shared.fit(X, y).predict, "same object"),
        (FrozenEstimator(Ridge().fit(X, Y)), "never refitted"),
        (GridSearchCV(Ridge(), {}, cv=[(range(60), range(60, 120))]), "splitter"),
    ):
        with pytest.raises(ValueError, match=words):
            bs.Ensemble.bootstrap(estimator, X, Y, n=2)


def test_ctrl_c_keeps_the_refits_so_far():
    fitted = []

    def fit(X, y):
        if len(fitted) == 3:
            raise KeyboardInterrupt
        fitted.append(Ridge().fit(X, y))
        return fitted[-1]

    with pytest.warns(UserWarning, match="3 of the 20"):
        assert list(bs.Ensemble.bootstrap(fit, X, Y)) == fitted


def test_a_models_own_dimension_named_sample_holds_no_draws():
    import arviz_base

    posterior = {"level": RNG.normal(size=(2, 5, 3))}
    draws = arviz_base.from_dict({"posterior": posterior}, dims={"level": ["sample"]})
    members = bs.Ensemble.from_draws(lambda draw, x: draw["level"], draws)
    np.testing.assert_array_equal([f(None) for f in members], posterior["level"].reshape(10, 3))
