import itertools
from math import factorial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import ndtr
from truth import least_hits

import bayeshap as bs
from bayeshap._games.local import table_problem

WEIGHTS = np.array([1.0, -2.0, 0.0, 0.5])


def linear(x):
    return np.asarray(x, float) @ WEIGHTS


def shapley(value, d):
    """Of a function of one bool (d,) coalition, from the definition."""
    values = {s: value(np.array(s)) for s in itertools.product([False, True], repeat=d)}
    found = np.zeros(d)
    for s, j in itertools.product(values, range(d)):
        if not s[j]:
            weight = factorial(sum(s)) * factorial(d - 1 - sum(s)) / factorial(d)
            found[j] += weight * (values[(*s[:j], True, *s[j + 1 :])] - values[s])
    return found


def normal_mean(x, keep, mean, cov):
    return mean + cov[:, keep] @ np.linalg.pinv(cov[np.ix_(keep, keep)]) @ (x - mean)[keep]


def closed_form(x, data, weights=None, columns=lambda s: s, players=4):
    mean, cov = np.average(data, axis=0, weights=weights), np.cov(data.T, aweights=weights)
    return shapley(lambda s: normal_mean(x, columns(s), mean, cov) @ WEIGHTS, players)


def correlation(d=4):
    return 0.7 ** np.abs(np.subtract.outer(range(d), range(d)))


def normal(n, d=4):
    return np.random.default_rng(0).multivariate_normal(np.zeros(d), correlation(d), n)


def exact(model, row, background, removal="conditional", **options):
    return bs.explain(model, row, background, removal=removal, method="exact", **options).values[0]


def mixed_frame(n=400):
    z, rng = normal(n), np.random.default_rng(1)
    home = np.array(["own", "rent", "other"])[np.digitize(z[:, 1], [0, 1])]
    return pd.DataFrame(
        {
            "income": np.where(rng.random(n) < 0.2, np.nan, np.exp(z[:, 0])),
            "home": pd.Categorical(home),
            "age": (40 + 10 * z[:, 2]).astype(int),
            "job": np.where(z[:, 3] > 0, "fixed", "freelance"),
            "town": [f"t{k}" for k in rng.geometric(0.05, n)],
        }
    )


def test_linear_model_on_normal_data_has_the_closed_form():
    data = normal(300) * [1, 10, 1e-2, 1] + [0, 5, 1, -3]
    values = exact(linear, data[0], data)
    np.testing.assert_allclose(values, closed_form(data[0], data), atol=1e-8)
    assert abs(values[2]) > 0.1  # the model ignores it, but it tells of the others


def test_weights_groups_and_fixed_enter_the_conditional():
    data, weights = normal(200), np.random.default_rng(1).random(200)
    options = {"background_weights": weights, "groups": {"g": [0, 3]}, "fixed": [1]}
    truth = closed_form(data[0], data, weights, lambda s: np.array([s[0], True, s[1], s[0]]), 2)
    np.testing.assert_allclose(exact(linear, data[0], data, **options), truth, atol=1e-9)


def test_singular_covariance():
    data = normal(200)
    data[:, 2], data[:, 3] = data[:, 0], 0.1
    values = exact(linear, data[0], data)
    np.testing.assert_allclose(values, closed_form(data[0], data), atol=1e-6)
    np.testing.assert_allclose(values[[2, 3]], [values[0], 0], atol=1e-6)


@pytest.mark.parametrize("removal", ["gaussian", "copula"])
def test_a_cell_missing_only_in_the_row_tells_nothing(removal):
    row = np.array([1.0, 1.0, np.nan, 1.0])
    values = exact(lambda x: linear(np.nan_to_num(x)), row, normal(200), removal)
    assert values[2] == pytest.approx(0, abs=1e-12)


def test_skewed_columns_get_the_copula():
    n, row = 4000, np.array([1.0, -0.5, 0.3, 0.8])
    truth = shapley(lambda s: normal_mean(row, s, np.zeros(4), correlation()) @ WEIGHTS, 4)
    values = exact(lambda x: linear(np.log(x)), np.exp(row), np.exp(normal(n)))
    np.testing.assert_allclose(values, truth, atol=4 * linear(normal(n)).std() / np.sqrt(n))


@pytest.mark.parametrize("weighted", [False, True])
def test_discrete_columns_match_enumeration(weighted):
    rng, n = np.random.default_rng(0), 1500
    a, b = rng.integers(3, size=n), rng.integers(2, size=n)
    codes = np.column_stack([a, b, (a + b + (rng.random(n) < 0.2)) % 2])
    weights = rng.random(n) + a if weighted else np.ones(n)
    frame = pd.DataFrame({"a": np.array(["p", "q", None])[a], "b": b == 1, "c": codes[:, 2]})

    def model(x):
        return (x.a == "p") * 1.0 + x.a.isna() * x.b - x.c

    y = model(frame).to_numpy()
    for row in range(3):

        def value(s, row=row):
            return np.average(y, weights=weights * (codes == codes[row])[:, s].all(axis=1))

        values = exact(model, frame.iloc[[row]], frame, background_weights=weights)
        # Each of the 12 patterns is off by at most one row's weight.
        bound = 12 * np.ptp(y) * weights.max() / weights.sum() / 2
        np.testing.assert_allclose(values, shapley(value, 3), atol=bound)


def test_copula_draws_a_category_given_a_category():
    rng, n = np.random.default_rng(0), 6000
    chances = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.5, 0.1, 0.3], [0.2, 0.1, 0.6, 0.1]])
    a = rng.integers(3, size=n)
    b = (rng.random((n, 1)) > chances[a].cumsum(axis=1)).sum(axis=1)
    data = np.column_stack([a, b, rng.normal(size=n)])
    problem = table_problem([[0, 0, 0], [1, 0, 0], [2, 0, 0]], data, None, removal="conditional")
    keep = np.tile([True, False, False], (n, 1))
    for level in range(3):
        drawn = problem.assemble([problem.removal.part(problem.table, level, np.arange(n), keep)])
        shares = np.bincount(drawn[:, 1].astype(int)) / n
        np.testing.assert_allclose(shares, chances[level], atol=4 * 0.5 / np.sqrt(n / 3))


def test_copula_on_mixed_columns_is_near_the_true_conditional():
    n, x = 4000, 0.8
    z = normal(n, 3)
    data = np.column_stack([z[:, 0], z[:, 1] > 0, z[:, 2]])
    data[np.random.default_rng(1).random(n) < 0.3, 2] = np.nan
    problem = table_problem([[x, 0, 0]], data, None, removal="conditional")
    keep = np.tile([True, False, False], (n, 1))
    drawn = problem.assemble([problem.removal.part(problem.table, 0, np.arange(n), keep)])
    # The chance is linear in the score, which costs a few points against the probit.
    assert drawn[:, 1].mean() == pytest.approx(ndtr(0.7 * x / np.sqrt(0.51)), abs=0.06)
    assert np.nanmean(drawn[:, 2]) == pytest.approx(0.49 * x, abs=4 / np.sqrt(0.7 * n))
    assert np.isnan(drawn[:, 2]).mean() == pytest.approx(0.3, abs=4 * 0.5 / np.sqrt(n))


def test_copies_of_a_category_share_the_credit():
    frame = mixed_frame()[["job", "age"]].assign(copy=lambda f: f.job.str.upper())
    values = exact(lambda x: x.job == "fixed", frame[:1], frame)
    assert values[0] == pytest.approx(values[2], abs=0.02)
    assert abs(values[2]) > 0.1


@pytest.mark.parametrize(
    ("removal", "data"),
    [
        ("gaussian", pd.DataFrame(normal(100))),
        ("copula", pd.DataFrame(np.exp(normal(100)))),
        ("copula", mixed_frame()),
        ("empirical", mixed_frame()[["home", "job", "town"]]),
    ],
)
def test_inputs_depend_on_row_unit_and_coalition_alone(removal, data):
    problem = table_problem(data[:3], data, None, removal=removal)
    rng, d = np.random.default_rng(0), data.shape[1]
    rows, units, keep = rng.integers(3, size=40), rng.integers(100, size=40), rng.random((40, d))

    def batch(keep, size):
        cuts = [slice(start, start + size) for start in range(0, 40, size)]
        parts = [problem.removal.part(problem.table, rows[c], units[c], keep[c]) for c in cuts]
        return problem.assemble(parts)

    for found, expected in [
        (batch(keep < 0.5, 1), batch(keep < 0.5, 40)),
        (batch(keep < 0, 40), data.iloc[units]),
        (batch(keep < 1, 40), data.iloc[rows]),
    ]:
        pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_exact=True)


def test_frames_keep_their_dtypes_and_a_new_level_is_kept():
    frame = mixed_frame()
    row = frame[:1].assign(town="nowhere")

    def model(x):
        assert x.dtypes.equals(frame.dtypes)
        return x.income.fillna(0) + (x.home == "own") + (x.town == "nowhere")

    result = bs.explain(model, row, frame, removal="conditional", budget=2000)
    assert result.values.sum() == pytest.approx(model(row)[0] - model(frame).mean())
    assert result.values[0, 4] == pytest.approx(1, abs=4 * result.std[0, 4] + 1e-9)


@pytest.mark.slow
def test_sampled_intervals_hold_the_exact_values():
    data = normal(150, 7)
    data[:, 1], data[:, 4] = data[:, 1] > 0, np.exp(data[:, 4])

    def model(x):
        return np.tanh(x[:, :4].sum(axis=1)) + x[:, 1] * x[:, 5]

    truth = bs.explain(model, data[:60], data, removal="conditional", method="exact").values
    low, high = bs.explain(model, data[:60], data, removal="conditional", budget=1500).interval()
    assert ((low <= truth) & (truth <= high)).sum() >= least_hits(truth.size, 0.95)


def normal_sampler(inputs, keep, rng):
    cells, cov = np.array(inputs), correlation()
    fresh = rng.multivariate_normal(np.zeros(4), cov, len(cells))
    for i, s in enumerate(keep):
        assert 0 < s.sum() < 4
        cells[i] = fresh[i] + normal_mean(cells[i] - fresh[i], s, np.zeros(4), cov)
    return cells


def test_own_sampler():
    data, row = normal(50), np.array([1.0, -0.5, 0.3, 0.8])
    data -= data.mean(axis=0)
    truth = shapley(lambda s: normal_mean(row, s, np.zeros(4), correlation()) @ WEIGHTS, 4)
    result, again = (
        bs.explain(linear, row, data, removal=normal_sampler, budget=3000) for _ in range(2)
    )
    assert result.stop_reason[0] == "budget"  # a random sampler is never exact
    assert (np.abs(result.values[0] - truth) < 4 * result.std[0]).all()
    assert result.std.max() < 0.1
    np.testing.assert_array_equal(result.values, again.values)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix, sparse.csc_array])
def test_a_sampler_that_changes_nothing_is_marginal(kind):
    data = normal(20)

    def model(x):
        assert isinstance(x, kind)
        return linear(x.toarray() if sparse.issparse(x) else x)

    result = bs.explain(model, kind(data[:2]), kind(data), removal=lambda x, *_: x, budget=500)
    truth = (data[:2] - data.mean(axis=0)) * WEIGHTS
    assert (np.abs(result.values - truth) <= 4 * result.std + 1e-9).all()


def never(x):
    raise AssertionError("The model was called.")


@pytest.mark.parametrize(
    ("removal", "data", "message"),
    [
        ("observational", normal(30), "removal must be one of"),
        ("conditional", normal(1), "it has one row"),
        ("gaussian", mixed_frame(), "'income', 'home'.*copula"),
        ("empirical", normal(30), "values repeat"),
        ("conditional", np.eye(2, 1001), "at most 1,000 columns"),
        (lambda x, keep, rng: x + 1, normal(30), "changed a cell that is kept"),
        (lambda x, keep, rng: x[:1], normal(30), "another shape"),
        (lambda x, keep, rng: None, normal(30), "returned NoneType"),
    ],
)
def test_refusals(removal, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bs.explain(never, data[:1], data, removal=removal)


def test_a_short_background_warns():
    with pytest.warns(UserWarning, match="only 10 background rows"):
        bs.explain(linear, normal(1), normal(10), removal="conditional")
