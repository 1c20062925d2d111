"""Interactions from the even parts of coalitions, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from interaction_cases import Polynomial, error, holds, pair_index, whole_index
from truth import Counted, all_coalitions, network, shapley

import bayeshap as bs
from bayeshap._estimators.interactions.even import corrected
from bayeshap._estimators.interactions.index import index_of
from bayeshap._estimators.interactions.process import EvenPrior, NegativeLogLikelihood


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"budget": 500}])
def test_every_coalition_gives_the_exact_index(options):
    game = Polynomial(7, seed=0)
    result = bs.explain_game(game, 7, order=2, **options)
    assert result.stop_reason == "exact"
    np.testing.assert_allclose(whole_index(result), pair_index(game, 7), atol=1e-12)
    np.testing.assert_allclose(result.interactions.values.sum(axis=1), shapley(game, 7), atol=1e-12)
    assert not result.interactions.std.any()


def test_a_term_of_m_players_gives_each_of_its_pairs_one_part_in_m_less_one():
    result = bs.explain_game(lambda s: 2.0 * s[:, :3].all(1) + 6 * s[:, 3:7].all(1), 8, order=2)
    expected = np.zeros((8, 8))
    expected[:3, :3], expected[3:7, 3:7] = 1, 2
    np.testing.assert_allclose(whole_index(result), expected * (1 - np.eye(8)), atol=1e-12)
    assert (whole_index(result)[expected == 0] == 0).all()


def test_the_kernel_gives_the_covariances_of_the_enumerated_index():
    d, rng = 7, np.random.default_rng(0)
    prior = replace(EvenPrior.first(rng.normal(size=(d, 1))), outliers=np.array([2, 9]))
    kernel = replace(prior, numbers=prior.numbers + rng.normal(size=len(prior.numbers))).kernel
    members = all_coalitions(d)[: 2 ** (d - 1)]
    signs, to_index = 2.0 * members - 1, index_of(members, np.eye(len(members)))
    cross = kernel.among(signs) @ to_index.T
    np.testing.assert_allclose(next(kernel.with_index(signs))[1], cross, atol=1e-9)
    np.testing.assert_allclose(kernel.of_index(), np.diag(to_index @ cross), atol=1e-9)


def test_the_likelihood_has_the_gradient_that_it_claims():
    rng = np.random.default_rng(0)
    prior = EvenPrior.first(rng.normal(size=(6, 2)))
    signs = rng.choice([-1.0, 1.0], (20, 6))
    likelihood = NegativeLogLikelihood(signs, rng.normal(size=(20, 2)), prior.regressors)
    steps = 1e-5 * np.eye(len(prior.numbers))
    up, down = (
        np.array([likelihood(replace(prior, numbers=prior.numbers + step))[0] for step in side])
        for side in (steps, -steps)
    )
    np.testing.assert_allclose(likelihood(prior)[1], (up - down) / 2e-5, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_intervals_hold_the_index_of_games_with_higher_terms():
    hits, errors = [], []
    for seed in range(12):
        game = Polynomial(11, seed) if seed % 2 else network(11, seed)
        result = bs.explain_game(game, 11, order=2, budget=176, seed=seed)
        exact = pair_index(game, 11)
        hits.append([holds(result, exact, level).mean() for level in (0.8, 0.95)])
        errors.append(error(result, exact))
    # A run's coverage has a standard deviation near 0.04 at 95% and 0.08 at 80%.
    assert (np.mean(hits, axis=0) > [0.8 - 0.07, 0.95 - 0.035]).all()
    assert np.mean(hits, axis=0)[0] < 0.95
    assert np.mean(errors) < 0.35


def test_later_pairs_correct_a_wrong_estimate_and_say_by_how_much():
    d, rng = 12, np.random.default_rng(0)
    members = all_coalitions(d)[1 : 2 ** (d - 1)]
    alone = np.isin(members.sum(axis=1), (1, d - 1))
    used, later = np.vstack([np.ones(d, bool), members[alone]]), members[~alone]
    residuals = np.cos((2 * later - 1) @ rng.normal(size=d) / 3)
    exact = index_of(later, residuals[:, None])[:, 0]
    before = np.zeros(66), np.full(66, np.mean(exact**2))
    some = rng.permutation(len(later))[:1500]
    mean, variance = corrected(*before, used, later[some], residuals[some])
    assert np.linalg.norm(mean - exact) < 0.6 * np.linalg.norm(exact)
    assert 0.5 < np.linalg.norm(mean - exact) / variance.sum() ** 0.5 < 1.5


def test_an_additive_game_has_no_interactions_and_stops_once_a_rare_event_would_have_shown():
    result = bs.explain_game(lambda s: s @ np.arange(20), 20, order=2)
    assert result.stop_reason == "met"
    assert 1024 <= result.n_evaluations < 1200
    assert np.abs(whole_index(result)).max() < 1e-6


def test_outputs_differ_only_by_their_units():
    game = network(10, 1)
    one = bs.explain_game(game, 10, order=2, budget=80).interactions
    three = lambda s: np.column_stack([game(s), 5 - 1000 * game(s), np.ones(len(s))])  # noqa: E731
    many = bs.explain_game(three, 10, order=2, budget=80).interactions
    np.testing.assert_allclose(many.values, one.values[..., None] * [1, -1000, 0], atol=1e-4)
    np.testing.assert_allclose(many.std, one.std[..., None] * [1, 1000, 0], atol=1e-4)


def test_words_and_segments_interact():
    negated = lambda texts: [float("good" in t) * (1 - 2 * ("not" in t)) for t in texts]  # noqa: E731
    top = bs.explain_text(negated, "this is not very good", order=2).interactions.top(1)
    assert top["value"].to_dict() == {("not", "good"): pytest.approx(-2)}
    segments = np.arange(4).reshape(2, 2).repeat(2, axis=0).repeat(2, axis=1)
    corners = lambda images: images[:, 0, 0] * images[:, -1, -1]  # noqa: E731
    result = bs.explain_image(corners, np.ones((4, 4)), segments=segments, fill=0, order=2)
    assert whole_index(result)[0, 3] == pytest.approx(1)


@pytest.mark.parametrize("budget", [100, 2000])
def test_refining_to_order_two_reuses_the_coalitions(budget):
    game = Counted(Polynomial(10, seed=2))
    first = bs.explain_game(game, 10, budget=budget)
    calls = len(game.sizes)
    second = first.refine(game, order=2)
    assert len(game.sizes) == calls
    assert (second.n_evaluations, second.stop_reason) == (first.n_evaluations, first.stop_reason)
    assert holds(second, game.function.index()).mean() > 0.85
    assert error(second.refine(game, budget=2000), game.function.index()) < 1e-12


def test_a_study_gives_the_answer_of_explain_game():
    game, study = network(9, 0), bs.Study(9, order=2, budget=60)
    while len(coalitions := study.ask()):
        study.tell(coalitions, game(coalitions))
    direct = bs.explain_game(game, 9, order=2, budget=60)
    np.testing.assert_allclose(study.result().interactions.values, direct.interactions.values)


def test_a_noisy_game_is_covered():
    rng, game = np.random.default_rng(0), Polynomial(8, seed=1)
    noisy = lambda s: game(s) + 0.3 * rng.normal(size=len(s))  # noqa: E731
    results = [
        bs.explain_game(noisy, 8, order=2, noisy=True, budget=3000, seed=s) for s in range(6)
    ]
    assert np.mean([holds(result, game.index()) for result in results]) > 0.9
    assert error(results[0], game.index()) < 0.25


def test_a_lone_strong_pair_is_not_shrunk():
    smooth = network(20, 3)
    game = lambda s: smooth(s) + (2.0 * s[:, 4] - 1) * (2 * s[:, 11] - 1) / 4  # noqa: E731
    both = bs.explain_game(game, 20, order=2, budget=160).interactions.top(1)
    assert both.index[0] == ("x4", "x11")
    assert both["value"].iloc[0] == pytest.approx(1, abs=0.15)
