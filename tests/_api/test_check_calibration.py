import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayeshap as bs
from bayeshap._result.calibration import _share

matplotlib.use("Agg")
TRAIN = np.random.default_rng(0).normal(size=(60, 8))


def model(x):
    return np.tanh(x[:, :6].sum(axis=1) / 2)


def never(x):
    raise AssertionError("The model was called.")


def test_honest_intervals_pass_and_known_values_are_not_counted():
    groups = {"pair": [0, 1]}
    check = bs.check_calibration(model, TRAIN[:4], TRAIN, groups=groups, fixed=[7], budget=600)
    assert (check.n_runs, check.n_values) == (80, 80 * 5)  # the unused column 6 is known
    # 400 values give a standard error of 0.011 at 95%, were they independent.
    assert check.coverage[check.levels == 0.95] == pytest.approx(0.95, abs=0.05)
    assert (np.diff(check.coverage) >= 0).all()
    assert ((check.lower <= check.coverage) & (check.coverage <= check.upper)).all()
    assert f"{check.coverage[0]:.1%}" in repr(check)
    ax = check.plot()
    np.testing.assert_allclose(ax.lines[-1].get_xydata().T / 100, [check.levels, check.coverage])
    plt.close(ax.figure)


def test_a_wrong_prior_is_found_out():
    engine = bs.Conjugate(prior_mean=0.0, prior_scale=0.003)
    check = bs.check_calibration(model, TRAIN[:2], TRAIN, budget=600, engine=engine, repeats=4)
    assert "too narrow" in check.verdict


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_rule_never_runs_to_the_exact_values():
    rows, until = TRAIN[:, :6], bs.Width(absolute=1e-9)
    check = bs.check_calibration(model, rows[:1], rows[1:], until=until, repeats=2)
    assert check.n_exact_runs == 0
    assert check.n_evaluations < 62 * 59
    assert check.error > 0


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (30, {}, "Leave at most 16 features by groups="),
        (1200, {}, r"about 2\^"),
        (8, {"exact_budget": 100}, "raise exact_budget"),
        (3, {}, "at least 4"),
        (8, {"budget": 10**6}, "buys the exact values"),
        (8, {"budget": 5}, "too small"),
        (8, {"method": "exact"}, "no intervals"),
        (8, {"repeats": 1}, "at least 2"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(columns, options, message):
    rows = np.random.default_rng(0).normal(size=(60, columns))
    with pytest.raises(ValueError, match=message):
        bs.check_calibration(never, rows[:2], rows, **options)


def test_runs_with_nothing_in_doubt_are_not_passed_off_as_coverage():
    with pytest.raises(ValueError, match="found the exact values"):
        bs.check_calibration(lambda x: x.sum(axis=1), TRAIN[:1], TRAIN[1:2], repeats=2)


def test_the_checks_own_range_allows_for_values_that_err_together():
    # 2,000 checks of 40 runs, in each of which ten values all hit or all miss.
    hits = 10 * (np.random.default_rng(0).random((40, 2000)) < 0.8)
    _, lower, upper = _share(hits, np.full(40, 10), 1)
    assert 0.93 < np.mean((lower <= 0.8) & (upper >= 0.8)) < 0.995
