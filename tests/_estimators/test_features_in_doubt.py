"""Under a rule, a wide table's features are measured as often as the verdict needs."""

from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from truth import Counted, assert_covers, least_hits, table_shapley

import bayeshap as bs

D = 24
X = np.random.default_rng(0).normal(size=(700, D))
SLOPES = 0.6 * 0.75 ** np.arange(D)
# Each rule pays where all its features are above their thresholds. The last are small and rare.
RULES = [(1.0, [0, 1, 2], -0.3), (0.7, [2, 3, 4], 0.0), (0.3, [0, 9, 15], 0.5), (0.3, [1, 20], 1.5)]
NARROW = bs.Width(relative=0.04)
ENDLESS = bs.Sign(["x5", "x9"], tolerance=0, alpha=1e-300)


def model(x, slopes=SLOPES):
    return np.exp(x @ slopes) + sum(size * (x[:, at] > cut).all(axis=1) for size, at, cut in RULES)


def of_product(own, others):
    """The Shapley values of a product of factors, by quadrature of its multilinear extension."""
    found, gains = np.zeros(len(own)), own - others
    for node, weight in zip(*np.polynomial.legendre.leggauss(len(own) // 2 + 1), strict=True):
        factors = others + (node + 1) / 2 * gains
        rest = factors.prod(axis=1, keepdims=True) / np.where(factors > 0, factors, 1)
        found += weight / 2 * (rest * gains).mean(axis=0)
    return found


def exact(rows, slopes=SLOPES):
    values = np.array([of_product(np.exp(row * slopes), np.exp(X * slopes)) for row in rows])
    for size, at, cut in RULES:
        for own, row in zip(values, rows, strict=True):
            own[at] += size * of_product(1.0 * (row[at] > cut), 1.0 * (X[:, at] > cut))
    return values


def counts(result):
    """(rows, features) how often each was measured."""
    evidence = [run.evidence for run in result._record.runs]
    return np.array([len(e) + (e.flips.counts if e.flips else np.zeros(D)) for e in evidence])


def held(result, truth):
    low, high = result.interval()
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


@cache
def narrow():
    return bs.explain(model, X[:16], X, until=NARROW)


def assert_honest(result, truth):
    """In the features that were sampled least, and in those that were sampled most."""
    n = counts(result)
    flipped = n.min(axis=1) < n.max(axis=1)
    assert flipped.mean() > 0.5
    covered, errors = held(result, truth)[flipped], ((result.values - truth) / result.std)[flipped]
    least = (n == n.min(axis=1, keepdims=True))[flipped]
    assert_covers((covered * least).sum(axis=1) / least.sum(axis=1))
    assert covered[~least].sum() >= least_hits((~least).sum(), 0.95)
    bias = (errors * least).sum(axis=1) / least.sum(axis=1)
    assert abs(bias.mean()) < 4 * bias.std() / len(bias) ** 0.5
    np.testing.assert_allclose(result.values.sum(axis=1), truth.sum(axis=1), atol=1e-10)


def test_the_values_add_up_and_the_least_sampled_keep_honest_intervals():
    assert set(narrow().stop_reason) == {"met"}
    assert_honest(narrow(), exact(X[:16]))
    n = counts(narrow())
    assert np.median(n[:, :3].max(axis=1) / n[:, -3:].max(axis=1)) > 3


def test_a_width_takes_far_fewer_evaluations_than_whole_permutations(monkeypatch):
    focused = narrow().n_evaluations[:6].sum()
    monkeypatch.setattr("bayeshap._estimators.permutations.sampler.FLIPS_PAY", 0)
    assert focused < 0.65 * bs.explain(model, X[:6], X, until=NARROW).n_evaluations.sum()


@pytest.mark.slow
@pytest.mark.parametrize("rule", [bs.TopK(4), bs.Sign(tolerance=0.01)], ids=["top", "sign"])
def test_verdicts_keep_their_error_rate(rule):
    rows = X[100:130]
    result, truth = bs.explain(model, rows, X, until=rule), exact(rows)
    assert_honest(result, truth)
    sizes, largest = np.abs(truth), np.abs(truth).max(axis=1, keepdims=True)
    if isinstance(rule, bs.TopK):
        named = np.take_along_axis(sizes, np.argsort(-np.abs(result.values))[:, :4], axis=1)
        slack = (result.stop_reason == "tied") * rule.tolerance * largest[:, 0]
        right = named.min(axis=1) >= np.sort(sizes)[:, -4] - slack
    else:
        right = ((result.values * truth > 0) | (sizes <= rule.tolerance * largest)).all(axis=1)
    assert set(result.stop_reason) <= {"met", "tied"}
    assert right.sum() >= least_hits(len(rows), 1 - rule.alpha)


def test_only_the_features_that_a_rule_names_are_favoured():
    (n,) = counts(bs.explain(model, X[3:4], X, until=bs.Sign("x20", tolerance=0), budget=30_000))
    assert n[20] == n.max() > 4 * np.median(n)


@pytest.mark.filterwarnings("ignore:The budget ran out")
@pytest.mark.parametrize("budget", [7000, 12_345])
def test_a_budget_that_ends_among_flips_is_spent_and_kept(budget):
    counted = Counted(model)
    result = bs.explain(counted, X[:1], X, until=ENDLESS, budget=budget)
    assert result._record.runs[0].evidence.flips is not None
    assert 0.98 * budget < sum(counted.sizes) == result.n_evaluations[0] <= budget


def test_flips_are_saved_refitted_and_refined(tmp_path):
    result, truth = narrow()[:1], exact(X[:1])
    result.save(tmp_path / "saved")
    loaded, budget = bs.load(tmp_path / "saved"), 2 * int(result.n_evaluations[0])
    finer = result.refine(model, budget=budget)
    np.testing.assert_array_equal(loaded.refine(model, budget=budget).values, finer.values)
    assert np.linalg.norm(finer.std) < 0.8 * np.linalg.norm(result.std)
    paired = result.refine(model, order=2, budget=budget)
    for other in finer, paired, loaded.refit(bs.Conjugate(n0=4, s0=0.1)):
        assert (np.abs(other.values - truth) < 5 * other.std).all()
        np.testing.assert_allclose(other.values.sum(), truth.sum())


def test_the_forecast_allows_for_the_features_that_need_no_more():
    early = bs.explain(model, X[:6], X, budget=8000)
    needs = early.refine(model, until=NARROW).n_evaluations - early.n_evaluations
    assert 0.6 < np.median(early.evaluations_to_go(NARROW) / needs) < 1.6


@pytest.mark.slow
def test_importance_favours_the_features_that_it_hangs_on():
    rows = X[:12]
    result = bs.explain(model, rows, X, until=bs.Importance(bs.Width(relative=0.02)))
    n, truth = counts(result).sum(axis=0), exact(rows)
    assert n[0] > 2 * n[-1]
    assert_covers(held(result, truth))
    found, true = result.importance().loc[result.feature_names], np.abs(truth).mean(axis=0)
    assert ((found["lower"] <= true) & (true <= found["upper"])).sum() >= least_hits(D, 0.95)


def test_an_ensembles_members_flip_the_same_features_in_the_same_draws():
    slopes = SLOPES * np.random.default_rng(1).normal(1, 0.03, (6, D))
    result = bs.explain(bs.Ensemble([lambda x, s=s: model(x, s) for s in slopes]), X[:1], X)
    lead, second = (member[0] for member in result._record.found.members[:2])
    assert lead.evidence.flips is not None
    ours, theirs = ([past.spent - run.upfront for past in run.history] for run in (lead, second))
    assert theirs == ours[: len(theirs)]
    truth = np.mean([exact(X[:1], s) for s in slopes], axis=0)
    assert held(result, truth).sum() >= least_hits(D, 0.95)


@cache
def boosted(seed):
    labels = model(X) > 1.5
    options = {"n_estimators": 15, "learning_rate": 0.5, "subsample": 0.7, "random_state": seed}
    return GradientBoostingClassifier(**options).fit(X[:, :12], labels)


@pytest.mark.filterwarnings("ignore:The budget ran out")
def test_a_compiled_model_flips_with_its_control_variate_where_the_budget_binds():
    fitted, table = boosted(0), X[:150, :12]
    options = {"output": 1, "until": ENDLESS, "budget": 20_000}
    result = bs.explain(fitted, table[:1], table, **options)
    assert result._record.runs[0].evidence.flips.contributions.shape[1] == 2

    def chance(x):
        return fitted.predict_proba(x)[:, 1]

    truth = table_shapley(chance, table[0], table)
    hidden = result.refine(lambda x: fitted.predict_proba(x), budget=40_000)
    for each in result, hidden:
        assert (np.abs(each.values[0] - truth) <= 5 * each.std[0] + 1e-12).all()


def test_boosted_members_share_their_design():
    members = bs.Ensemble([boosted(seed) for seed in range(3)])
    result = bs.explain(members, X[:1, :12], X[:, :12], output=1)
    first, second = (member[0].evidence for member in result._record.found.members[:2])
    assert first.control is not None
    np.testing.assert_array_equal(first.rows[:16], second.rows[:16])
    np.testing.assert_array_equal(first.ranks[:16], second.ranks[:16])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The budget ran out")
def test_a_linear_term_that_is_flipped_alone_keeps_a_width():
    slopes = np.r_[np.zeros(6), np.random.default_rng(1).normal(size=D - 6) / 3]
    result = bs.explain(
        lambda x: x[:, :3].prod(axis=1) + x[:, 3:6].prod(axis=1) + x @ slopes,
        X[:12],
        X,
        until=bs.TopK(3),
    )
    errors = np.abs(result.values - (X[:12] - X.mean(axis=0)) * slopes)
    assert (errors < 5 * result.std)[:, 6:].all()
