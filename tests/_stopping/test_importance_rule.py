"""A rule on the mean absolute values of all the rows together."""

import warnings
from dataclasses import replace

import joblib
import numpy as np
import pytest
from run_cases import assert_same
from truth import assert_covers, network, table_shapley

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
D, RULE = 8, bs.Importance(bs.Width(relative=0.1))
DATA = np.random.default_rng(0).normal(size=(130, D))
MODEL, ROWS, BACKGROUND = network(D, 3), DATA[:20], DATA[20:]


@pytest.fixture(scope="module")
def result():
    return bs.explain(MODEL, ROWS, BACKGROUND, until=RULE)


def test_the_reported_importances_meet_the_rule_for_less_than_each_row_would_take(result):
    table = result.importance()
    assert set(result.stop_reason) == {"met"}
    assert (table["upper"] - table["lower"]).max() <= 0.1 * table["importance"].max()
    assert not result.evaluations_to_go().any()
    each = bs.explain(MODEL, ROWS[:4], BACKGROUND, until=RULE.rule)
    assert result.n_evaluations.max() < each.n_evaluations.min()


def test_intervals_hold_where_it_stops():
    exact = np.abs([table_shapley(MODEL, row, BACKGROUND) for row in ROWS[:4]]).mean(axis=0)
    shares, rule = [], bs.Importance(bs.Width(relative=0.3))
    for seed in range(24):
        result = bs.explain(MODEL, ROWS[:4], BACKGROUND, until=rule, seed=seed)
        found = result.importance().loc[result.feature_names]
        shares.append(np.mean((found["lower"] <= exact) & (exact <= found["upper"])))
    assert_covers(shares, 0.95)


def test_noise_around_zero_does_not_pass_for_importance():
    """Only x1 has a value. The effects of x0 and x2 are large, and cancel over the background."""
    half = np.random.default_rng(1).normal(size=(1000, 4))[:, [0, 1, 0, 3]]
    background, rows = np.concatenate([half, -half]), half[:40] * [0, 1, 0, 1]

    def model(x):
        return x[:, 0] - x[:, 2] + x[:, 1] / 20

    rule = bs.Importance(bs.TopK(2))
    with warnings.catch_warnings(action="ignore"):
        found = bs.explain(model, rows, background, until=rule, method="permutation", budget=2400)
    assert found.importance().index[2] == "x1"  # by the bias alone
    assert set(found.stop_reason) == {"budget"}


def test_it_is_saved_refined_refitted_and_shared_among_workers(result, tmp_path):
    result.save(tmp_path / "file")
    loaded = bs.load(tmp_path / "file")
    assert repr(loaded._record.settings.until) == "Importance(Width(relative=0.1))"
    finer = loaded.refine(MODEL, until=bs.Importance(bs.Width(relative=0.02)))
    assert set(finer.stop_reason) == {"met"}
    assert finer.n_evaluations.sum() > result.n_evaluations.sum()
    assert set(result.refit(bs.Conjugate()).stop_reason) == {"met"}
    with joblib.parallel_config(backend="threading"):
        assert_same(bs.explain(MODEL, ROWS, BACKGROUND, until=RULE, n_jobs=2), result)


def test_a_spent_budget_warns_with_a_forecast():
    with pytest.warns(UserWarning, match=r"before Importance.*About [\d,]+ to [\d,]+ more"):
        short = bs.explain(MODEL, ROWS, BACKGROUND, until=bs.Importance(bs.Width(1e-2)), budget=600)
    assert not short.diagnose().settled


@pytest.mark.parametrize(("thin", "trustworthy"), [(2, True), (3, False)])
def test_a_few_thin_rows_do_not_condemn_the_result(result, thin, trustworthy):
    runs = result._record.runs
    doubted = [run.but(fit=replace(run.fit, trusted=False)) for run in runs[:thin]]
    changed = bs.Explanation(replace(result._record, runs=(*doubted, *runs[thin:])))
    assert changed.diagnose().trustworthy == trustworthy
    assert changed.evaluations_to_go().any() != trustworthy


@pytest.mark.parametrize(
    "make",
    [
        lambda: bs.Importance(0.05),
        lambda: bs.Importance(RULE),
        lambda: RULE & bs.Sign(),
        lambda: bs.Sign() | RULE,
        lambda: bs.Importance(bs.TopK(2, by="negative")),
    ],
)
def test_rules_that_mean_nothing_are_refused(make):
    with pytest.raises((TypeError, ValueError), match="mportance"):
        make()
