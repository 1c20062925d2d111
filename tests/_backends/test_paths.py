"""Which path a model takes, what the summary says of it, and Pipelines on each."""

import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from tree_cases import enumerated, loans

import bayeshap as bs
from bayeshap._backends.trees import model as trees

FRAME, SCORE = loans()
NUMBERS = loans(categories=False, missing=False)[0]
TREE = DecisionTreeRegressor(max_depth=6, random_state=0).fit(NUMBERS, SCORE)
LIGHT = {"n_estimators": 3, "verbose": -1, "n_jobs": 1}


def summary(result):
    return " ".join(repr(result).split())


def assert_right(model, frame, said, predict=None, **options):
    result = bs.explain(model, frame[:3], frame[3:15], budget=10**4, **options)
    assert said in summary(result)
    expected = enumerated(predict or model.predict, frame[:3], frame[3:15])
    np.testing.assert_allclose(result.values, expected, rtol=0, atol=1e-9)


class Curved(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linspace(-1, 1, X.shape[1])
        return self

    def predict(self, X):
        return np.sin(np.asarray(X @ self.slopes_))


def encoders():
    numeric = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    rare = pre.OneHotEncoder(drop="first", max_categories=4, sparse_output=False)
    bins = pre.KBinsDiscretizer(3, strategy="uniform")
    return {
        "frames": [
            make_column_transformer(
                (rare, ["plan", "region"]), (numeric, ["debt", "income"]), remainder="passthrough"
            ).set_output(transform="pandas")
        ],
        "sparse, with a column dropped": [
            make_column_transformer(
                (pre.OneHotEncoder(), [1, 4]),
                (bins, ["income"]),
                ("passthrough", ["children"]),
                sparse_threshold=1,
            ),
            pre.MaxAbsScaler(),
        ],
        "a union and a selection": [
            make_column_transformer(
                (pre.TargetEncoder(), ["region"]),
                (pre.OrdinalEncoder(), ["plan"]),
                (
                    make_union(pre.SplineTransformer(3), pre.FunctionTransformer(np.exp)),
                    ["children", "income"],
                ),
            ),
            SelectKBest(f_regression, k=9),
        ],
    }


@pytest.mark.parametrize("steps", encoders())
@pytest.mark.parametrize(
    ("final", "said"),
    [
        (GradientBoostingRegressor(n_estimators=4), "Computed from the model's 4 trees"),
        (Ridge(), "Computed from the model's coefficients"),
        (Curved(), "last step ran as a black box, on transformed rows, because Curved"),
    ],
)
def test_pipelines_that_work_column_by_column(steps, final, said):
    assert_right(make_pipeline(*encoders()[steps], final).fit(FRAME, SCORE), FRAME, said)


def test_a_search_over_a_pipeline_and_a_method_of_it():
    pipeline = make_pipeline(*encoders()["frames"], Ridge())
    search = GridSearchCV(pipeline, {"ridge__alpha": [1, 100]}, cv=2).fit(FRAME, SCORE)
    assert_right(search.predict, FRAME, "Computed from", search.predict)


@pytest.mark.parametrize("final", [Ridge(), Curved()])
@pytest.mark.parametrize(
    "step", [PCA(3), pre.PolynomialFeatures(), pre.FunctionTransformer(lambda x: x.cumsum(axis=1))]
)
def test_a_step_that_mixes_columns_makes_a_black_box(step, final):
    said = f"black box, because its step {type(step).__name__} is not known"
    assert_right(make_pipeline(step, final).fit(NUMBERS, SCORE), NUMBERS, said)


@pytest.mark.parametrize("final", [Ridge(), Curved()])
def test_a_known_step_that_mixes_columns_all_the_same_is_caught(final):
    model = make_pipeline(scaler := pre.StandardScaler(), final).fit(NUMBERS, SCORE)
    scaler.transform = lambda x: np.asarray(x, float).cumsum(axis=1)
    assert_right(model, NUMBERS, "The model ran as a black box")


class Capped(DecisionTreeRegressor):
    def predict(self, X):
        return np.minimum(super().predict(X), 0.5)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (Capped(), "Capped is a subclass"),
        (lightgbm.LGBMRegressor(**LIGHT, linear_tree=True), "its leaves are linear models"),
        (lightgbm.LGBMRegressor(**LIGHT, pred_early_stop=True), "pred_early_stop leaves out"),
        (
            GradientBoostingRegressor(n_estimators=2, init=DecisionTreeRegressor(max_depth=1)),
            "its boosting starts from another",
        ),
    ],
)
def test_what_is_not_understood_is_a_black_box(model, said):
    assert_right(model.fit(NUMBERS, SCORE), NUMBERS, f"black box, because {said}")


def test_a_function_or_a_replaced_method_is_a_black_box():
    assert_right(lambda x: TREE.predict(x), NUMBERS, "because it is a function", TREE.predict)
    model = Ridge().fit(NUMBERS, SCORE)
    model.predict = TREE.predict
    assert_right(model, NUMBERS, "", TREE.predict)
    model.predict = lambda x: TREE.predict(x)
    assert_right(model, NUMBERS, "because its predict has been replaced")


def test_a_reading_that_is_wrong_only_on_thresholds_is_caught(monkeypatch):
    monkeypatch.setattr(trees, "single", lambda cells: cells)  # as if it compared in float64
    assert_right(TREE, NUMBERS, "because its answers differ from those of its tree")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"method": "kernel"}, "own evaluation of the model's tree, because method='kernel' was"),
        ({"engine": bs.Conjugate(prior_scale=9)}, "because an engine was given"),
        ({"sampler": "random"}, "because sampler='random' was given"),
        ({"noisy": True}, "black box, because noisy=True"),
        ({"removal": "gaussian"}, "black box, because the removal is not marginal"),
        ({"budget": 365}, "black box, because the budget is too small to check"),
    ],
)
def test_an_option_that_describes_sampling_is_obeyed(options, said):
    result = bs.explain(TREE, NUMBERS[:1], NUMBERS, **{"budget": 900} | options)
    assert said in summary(result)
    assert result.stop_reason[0] == "budget"


@pytest.mark.parametrize("budget", [370, 500, 10**4])
def test_the_checks_stay_within_the_budget_and_the_batch_size(budget, monkeypatch):
    sizes, predict = [], DecisionTreeRegressor.predict
    monkeypatch.setattr(
        DecisionTreeRegressor, "predict", lambda self, x: sizes.append(len(x)) or predict(self, x)
    )
    result = bs.explain(TREE, NUMBERS[:1], NUMBERS, budget=budget, until=bs.Sign(), batch_size=50)
    assert "Computed from" in summary(result)
    assert sum(sizes) == result.n_evaluations[0] <= budget
    assert max(sizes) <= 50


def test_an_explainer_tries_to_read_its_model_only_once(monkeypatch):
    sizes, predict = [], Ridge.predict
    monkeypatch.setattr(
        Ridge, "predict", lambda self, x: sizes.append(len(x)) or predict(self, x) ** 3
    )
    explainer = bs.Explainer(Ridge().fit(NUMBERS, SCORE), NUMBERS)
    assert "its answers differ" in summary(explainer.explain(NUMBERS[:1], budget=600))
    sizes.clear()
    explainer.explain(NUMBERS[1:2], budget=600)
    assert sum(sizes) < 310  # the 300 beyond the background, and a check of its predictions


def test_an_exact_call_keeps_its_checkpoint_from_other_calls(tmp_path):
    for _ in range(2):
        bs.explain(TREE, NUMBERS[:2], NUMBERS, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="other data"):
        bs.explain(TREE, NUMBERS[2:4], NUMBERS, checkpoint=tmp_path / "run")


def test_an_exact_result_can_go_on_as_a_noisy_one():
    exact = bs.explain(TREE, NUMBERS[:1], NUMBERS[:40], fixed=["debt"])
    noisy = exact.refine(TREE, noisy=True, budget=3000)
    assert "because noisy=True" in summary(noisy)
    assert (np.abs(noisy.values - exact.values) <= 4 * noisy.std + 1e-12).all()


def test_the_models_own_error_is_raised_as_it_is():
    with pytest.raises(ValueError, match="NaN"):
        bs.explain(Ridge().fit(NUMBERS, SCORE), NUMBERS[:2].assign(debt=np.nan), NUMBERS)


def test_calibration_is_checked_on_sampled_runs():
    model = HistGradientBoostingRegressor(max_iter=5).fit(FRAME, SCORE)
    assert bs.check_calibration(model, FRAME[:2], FRAME, budget=700, repeats=3).n_runs == 6


def test_numba_loads_only_for_trees_and_needs_no_folder_to_write_in():
    script = """if True:
        import sys
        import bayeshap as bs
        bs.explain(lambda x: x.sum(axis=1), [[1, 2]], [[0, 0]])
        assert not {"numba", "treelite"} & set(sys.modules)
        import numba.core.caching
        numba.core.caching.CacheImpl._locator_classes = []
        from bayeshap._backends.trees.traversal import add_leaves
        assert add_leaves.stats.cache_path is None
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_time_limit_leaves_rows_for_refine():
    whole = bs.explain(TREE, NUMBERS, NUMBERS, fixed=["debt"])
    ample = bs.explain(TREE, NUMBERS, NUMBERS, fixed=["debt"], seconds=1000)
    with pytest.warns(UserWarning, match="time ran out before a first estimate for 299 of 300"):
        cut = bs.explain(TREE, NUMBERS, NUMBERS, fixed=["debt"], seconds=1e-9)
    assert cut.stop_reason[[0, -1]].tolist() == ["exact", "time"]
    assert np.isnan(cut.std[-1]).all()
    assert not cut.diagnose().trustworthy
    for result in (ample, cut.refine(TREE)):
        assert (result.values == whole.values).all()
        assert (result.base_values == whole.base_values).all()
    with pytest.raises(ValueError, match="not the model that was explained"):
        cut.refine(DecisionTreeRegressor(max_depth=2).fit(NUMBERS, SCORE))


def test_a_reading_that_is_refused_counts_against_the_budget(monkeypatch):
    sizes, predict = [], Ridge.predict
    monkeypatch.setattr(
        Ridge, "predict", lambda self, x: sizes.append(len(x)) or predict(self, x) ** 3
    )
    result = bs.explain(Ridge().fit(NUMBERS, SCORE), NUMBERS[:1], NUMBERS, budget=600)
    assert sum(sizes) == result.n_evaluations[0] <= 600
