"""Fewer evaluations than players: the sparse process, against exact values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import hypergeom
from truth import Counted, all_coalitions, assert_covers, network, shapley

import bayeshap as bs
from bayeshap._core.evidence import Pairs
from bayeshap._estimators.coalitions.sparse import chain, fit, sampler
from bayeshap._estimators.coalitions.sparse.prior import Rows
from bayeshap._estimators.coalitions.sparse.process import SparseProcess


def few_matter(d, seed=0):
    """Six players with interactions of every order, beside small effects of all the others."""
    rng = np.random.default_rng(seed)
    few, core, small = rng.permutation(d)[:6], network(6, seed), rng.normal(size=d) / 200
    exact = small.copy()
    exact[few] += shapley(core, 6)
    return lambda s: core(s[:, few]) + s @ small, exact


def all_matter(d, seed=0):
    """The mean of the members' weights, so that each player matters most in small coalitions."""
    weights = np.random.default_rng(seed).normal(size=d)
    others, harmonic = (weights.sum() - weights) / (d - 1), (1 / np.arange(1, d + 1)).sum()
    exact = (weights * harmonic - others * (harmonic - 1)) / d
    return lambda s: s @ weights / np.maximum(s.sum(axis=1), 1), exact


def steep(d, seed=0):
    """A probability that is near 0 or 1 for most coalitions. Half of the players count double."""
    double = np.random.default_rng(seed).permutation(d) < d // 2
    weights, others = 1 + double, np.arange(d)[:, None]

    def chance(score):
        return expit(6 * (score - weights.sum() / 2) / np.linalg.norm(weights))

    def worth(own):  # the mean gain over the number of others who are in, and of doubles among them
        doubles = np.arange(d // 2 + 1)
        odds = hypergeom.pmf(doubles, d - 1, d // 2 - (own == 2), others)
        return (odds * (chance(others + doubles + own) - chance(others + doubles))).sum() / d

    return lambda s: chance(s @ weights), np.where(double, worth(2), worth(1))


def error(result, exact):
    return np.linalg.norm(result.values - exact) / np.linalg.norm(exact)


def held(result, exact):
    low, high = result.interval(0.95)
    return (low <= exact) & (exact <= high)


@pytest.fixture
def state():
    """A state of the chain for 6 players with every term in play, and rows of both kinds."""
    rng, first = np.random.default_rng(0), chain.ChainState.first(6)
    prior = replace(
        first.prior,
        numbers=first.prior.numbers + rng.normal(size=len(first.prior.numbers)) / 4,
        variances=rng.random(6) / 10,
        shares=rng.dirichlet(np.ones(6)),
        few=np.arange(6) < 2,
        least_noise=0.01,
    )
    rows = Rows(all_coalitions(6)[[63, 0, *range(1, 30, 2)]], np.arange(17) > 9)
    return replace(first, prior=prior), rows, rng.normal(size=17) / 5


def test_the_closed_forms_are_the_shapley_values_of_the_covariance(state):
    prior, every = state[0].prior, Rows.all(all_coalitions(6), paired=False)
    to_values = shapley(lambda s: np.eye(64), 6)
    to_values -= to_values.mean(axis=0)
    some = np.array([63, 0, 3, 7, 22, 47])
    observed, gram = np.arange(6.0), prior.among(every)
    cross = to_values @ gram[:, some]
    gain = cross @ np.linalg.inv(gram[np.ix_(some, some)])
    rows = Rows.all(every.coalitions[some], paired=False)
    mean, covariance = SparseProcess(prior, rows, observed).values()
    np.testing.assert_allclose(mean, gain @ observed, atol=1e-7)
    np.testing.assert_allclose(
        covariance, to_values @ gram @ to_values.T - gain @ cross.T, atol=1e-9
    )


def test_the_chain_has_the_gradient_of_the_marginal_likelihood(state):
    start, rows, observed = state

    def cost(step):
        prior = replace(start.prior, numbers=start.prior.numbers + step)
        return chain._Sweep(replace(start, prior=prior), rows, observed).cost

    sweep = chain._Sweep(start, rows, observed)
    traces, moves = sweep._derivatives(sweep.whiten.T @ sweep.whiten)
    expected = [(cost(step) - cost(-step)) / 2e-5 for step in 1e-5 * np.eye(len(traces))]
    np.testing.assert_allclose((traces - moves @ sweep.solved) / 2, expected, rtol=1e-4, atol=1e-5)


def test_any_coalitions_are_sorted_into_pairs_and_unpaired_ones():
    every = all_coalitions(4)
    evidence = Pairs.none(4, np.zeros(1), np.ones(1))
    for codes in ([0, 3, 5, 3, 12, 15, 1], [10, 12, 1, 2]):
        evidence = evidence.including(every[codes], np.array(codes, float)[:, None])
    coalitions, inside, outside = evidence.at(np.arange(4))
    np.testing.assert_array_equal(coalitions, every[[1, 2, 3, 5]])
    np.testing.assert_array_equal(
        np.c_[inside, outside], [[1, np.nan], [2, np.nan], [3, 12], [5, 10]]
    )


@pytest.mark.parametrize(("d", "budget"), [(2, 3), (3, 5), (5, 12), (40, 2), (40, 7)])
def test_the_smallest_budgets_get_wide_intervals_that_add_up(d, budget):
    value, exact = all_matter(d)
    result = bs.explain_game(counted := Counted(value), d, budget=budget)
    assert sum(counted.sizes) == result.n_evaluations <= budget
    assert result.values.sum() == pytest.approx(exact.sum())
    assert held(result, exact).mean() >= 0.9


def test_few_players_are_found_in_fewer_evaluations_than_players(tmp_path):
    value, exact = few_matter(120)
    result = bs.explain_game(value, 120, budget=80)
    assert error(result, exact) < 0.3
    assert "Little is known" not in repr(result.summary())
    assert len(result.evaluations()) == 80
    result.save(tmp_path / "result")
    first, second = (
        one.refine(value, budget=100) for one in (result, bs.load(tmp_path / "result"))
    )
    np.testing.assert_array_equal(first.values, second.values)


def test_where_all_players_matter_little_is_known_and_no_rule_holds():
    value, exact = all_matter(200)
    with pytest.warns(UserWarning, match="budget ran out"):
        result = bs.explain_game(value, 200, budget=50, until=bs.TopK(1))
    assert "Little is known yet" in " ".join(repr(result.summary()).split())
    assert "Do not rely" in str(result.diagnose())
    assert held(result, exact).mean() > 0.88


def test_a_rule_stops_before_there_are_as_many_evaluations_as_players():
    weights = np.random.default_rng(0).normal(size=150) / 50
    result = bs.explain_game(
        lambda s: 5 * (s[:, 2] | s[:, 11]) + s @ weights, 150, until=bs.TopK(2)
    )
    assert result.stop_reason == "met"
    assert result.n_evaluations < 150
    assert set(result.top(2).index) == {"x2", "x11"}


def test_outputs_that_repeat_or_never_move_cost_no_fit_of_their_own():
    value = few_matter(30)[0]
    result = bs.explain_game(lambda s: np.outer(value(s), [1, -3, 0]), 30, budget=18)
    np.testing.assert_allclose(result.values, np.outer(result.values[:, 0], [1, -3, 0]), atol=1e-12)
    np.testing.assert_allclose(result.std, np.outer(result.std[:, 0], [1, 3, 0]))


@pytest.mark.parametrize("budget", [2, 12, 100])
def test_evaluations_that_are_all_equal_leave_the_values_in_doubt(budget):
    def value(s):
        return 1.0 * (s[:, :5].all(axis=1) & ~s[:, 5:10].any(axis=1))

    result = bs.explain_game(value, 12, budget=budget)
    assert not result.evaluations()["value"].any()
    assert held(result, shapley(value, 12)).all()
    assert "Little is known yet" in " ".join(repr(result.summary()).split())


def test_a_study_told_only_middle_sizes_doubts_the_others():
    value, exact = all_matter(30)
    told = np.random.default_rng(0).random((60, 30)) < np.r_[0, 1, [0.5] * 58][:, None]
    study = bs.Study(30)
    study.tell(told, value(told))
    assert held(study.result(), exact).mean() > 0.9


def test_no_rule_holds_while_only_a_few_evaluations_stand_out():
    weights = np.random.default_rng(0).normal(size=40) / 100
    for seed in range(2):
        with pytest.warns(UserWarning, match="budget ran out"):
            result = bs.explain_game(
                lambda s: s @ weights + s[:, :9].all(axis=1),
                40,
                budget=30,
                until=bs.Width(absolute=10),
                seed=seed,
            )
        assert 0 < (result.evaluations()["value"] > 0.5).sum() < 10


def test_other_estimators_go_on_from_single_coalitions():
    value, exact = few_matter(10)
    result = bs.explain_game(value, 10, budget=12)
    with pytest.raises(ValueError, match="needs more pairs"):
        result.refit(bs.Conjugate(interactions=False))
    for options in ({"order": 2}, {"noisy": True}):
        further = result.refine(counted := Counted(value), budget=80, **options)
        assert sum(counted.sizes) <= 68
        assert error(further, exact) < 0.15
    np.testing.assert_allclose(result.refine(value, budget=1030).values, exact, atol=1e-12)


def test_a_rare_event_in_a_game_that_looks_additive_is_waited_for():
    """One coalition in 140 shows it."""
    exact = np.linspace(0.1, 1, 30) + 100 / 60 * np.repeat([1, -1, 0], [3, 3, 24])

    def value(s):
        return s @ np.linspace(0.1, 1, 30) + 100 * (s[:, :3].all(axis=1) & ~s[:, 3:6].any(axis=1))

    with pytest.warns(UserWarning, match="budget ran out"):
        result = bs.explain_game(value, 30, until=bs.Width(relative=0.05), budget=300, seed=1)
    assert result.stop_reason == "budget"
    assert result.values.sum() == pytest.approx(exact.sum())


@pytest.mark.slow
def test_refine_hands_over_to_the_paired_process_with_no_jump():
    value, exact = few_matter(26, 1)
    result, errors = bs.explain_game(value, 26, budget=40), []
    for budget in (52, 70, 104, 160, 240):
        errors.append(error(result := result.refine(value, budget=budget), exact))
    assert np.all(errors[1:] < 1.5 * np.minimum.accumulate(errors)[:-1])
    assert errors[-1] < errors[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize("make", [few_matter, all_matter, steep])
def test_intervals_hold_at_half_an_evaluation_a_player(make):
    games = (make(60, seed) for seed in range(12))
    assert_covers([held(bs.explain_game(v, 60, budget=30), exact) for v, exact in games])


@pytest.mark.slow
def test_a_steep_threshold_among_many_players_goes_to_the_sparse_process():
    value, exact = steep(202)
    result = bs.explain_game(value, 202, budget=1620)
    assert error(result, exact) < 0.6  # the paired process errs by more than 1
    assert held(result, exact).mean() > 0.9


@pytest.mark.slow
def test_intervals_hold_on_a_small_rough_game_with_most_of_its_coalitions_in():
    found = []
    for seed in range(30):
        table = np.random.default_rng(seed).standard_t(4, 128)

        def value(s, table=table):
            return table[s @ 2 ** np.arange(7)] + s @ np.arange(7)

        found.append(held(bs.explain_game(value, 7, budget=100), shapley(value, 7)))
    assert_covers(found)


@pytest.mark.slow
def test_pairs_past_the_capacity_take_the_error_down_with_honest_intervals(monkeypatch):
    for module in (fit, sampler):
        monkeypatch.setattr(module, "MOST_ROWS", 64)
    value, exact = all_matter(210)
    # With few later pairs, a run's intervals err together, so coverage is a mean over runs.
    runs = [
        bs.explain_game(value, 210, budget=64, seed=seed).refine(value, budget=300)
        for seed in range(8)
    ]
    assert np.mean([held(run, exact) for run in runs]) > 0.92
    result, errors = runs[0], [error(runs[0], exact)]
    for budget in (1500, 6000):
        errors.append(error(result := result.refine(value, budget=budget), exact))
        assert held(result, exact).mean() > 0.9
    assert errors[2] < 0.6 * errors[1] < 0.5 * errors[0]
