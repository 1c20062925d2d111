"""Random games: the coalition estimator with repeats, and the checks that find a random model."""

import numpy as np
import pytest
from run_cases import TRAIN, Counted, game, score
from truth import assert_covers, shapley

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def jittery(model, sd, seed=0):
    rng = np.random.default_rng(seed)
    return lambda batch: model(batch) + rng.normal(0, sd, len(batch))


def coin(chance, seed):
    rng = np.random.default_rng(seed)
    return lambda s: rng.random(len(s)) < chance(s)


def chance(s):
    return 0.5 + 0.5 * game(s)


def uneven(seed):
    """Noise in the coalitions of about half the players, and none at the ends."""
    rng = np.random.default_rng(seed)
    return lambda s: game(s) + rng.normal(size=len(s)) * s.var(axis=1) / 2


KINDS = {
    "normal": (game, lambda seed: jittery(game, 0.05, seed), {}),
    "known": (game, lambda seed: jittery(game, 0.05, seed), {"engine": bs.Conjugate(noise=0.05)}),
    "0 or 1": (chance, lambda seed: coin(chance, seed), {}),
    "uneven": (game, uneven, {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "runs"), [(1, 100), (4, 60), (9, 16)])
def test_intervals_hold_the_values_of_the_mean_game(kind, d, runs):
    mean, make, options = KINDS[kind]
    spread = np.arange(9) % d  # each of the d players stands for some of the game's 9
    exact, held = bs.explain_game(lambda s: mean(s[:, spread]), d, method="exact").values, []
    for seed in range(runs):
        value = make(seed)
        result = bs.explain_game(
            lambda s, value=value: value(s[:, spread]),
            d,
            noisy=True,
            budget=100,
            seed=seed,
            **options,
        )
        low, high = result.interval(0.95)
        held.append((low - 1e-9 <= exact) & (exact <= high + 1e-9))
        assert result.values.sum() == pytest.approx(result.predictions - result.base_values)
    assert np.mean(held) >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / (runs * d))


def test_a_rare_answer_that_has_not_been_seen_is_not_ruled_out():
    """A first player who raises the chance of a 1 to 4% shows none in a quarter of such runs."""
    result = bs.explain_game(lambda members: np.zeros(len(members)), 8, noisy=True, budget=64)
    assert 0.04 < result.interval()[1][0] < 0.25


def test_the_flag_costs_little_where_there_is_no_noise():
    exact = bs.explain_game(game, 11, method="exact").values
    errors = {
        noisy: [
            bs.explain_game(game, 11, budget=200, noisy=noisy, seed=seed).values - exact
            for seed in range(6)
        ]
        for noisy in (False, True)
    }
    assert np.linalg.norm(errors[True]) < 1.5 * np.linalg.norm(errors[False])


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "sd"), [(12, 0.1), (24, 0.5)])
def test_a_budget_with_no_room_for_repeats_has_honest_intervals(budget, sd):
    exact, held = shapley(game, 11), []
    for seed in range(24):
        result = bs.explain_game(jittery(game, sd, seed), 11, budget=budget, noisy=True, seed=seed)
        assert result.n_evaluations <= budget
        low, high = result.interval()
        held.append((low <= exact) & (exact <= high))
    assert_covers(held)


def test_a_noisy_run_resumes_from_its_checkpoint(tmp_path):
    options = {"budget": 200, "noisy": True, "checkpoint": tmp_path / "run"}
    broken, rest = Counted(jittery(game, 0.1), 4), Counted(jittery(game, 0.1, seed=1))
    with pytest.warns(UserWarning, match="interrupted"):
        bs.explain_game(broken, 11, **options)
    result = bs.explain_game(rest, 11, **options)
    assert broken.inputs > 50
    assert broken.inputs + rest.inputs <= result.n_evaluations + 3 * 24 + 4  # to know the model


RANDOM = {
    "enumerated": lambda: bs.explain_game(jittery(game, 0.01), 4),
    "one player": lambda: bs.explain_game(jittery(lambda s: s[:, 0], 0.01), 1),
    "sampled": lambda: bs.explain_game(jittery(game, 0.01), 11, budget=60),
    "known noise": lambda: bs.explain_game(
        jittery(game, 0.1), 11, budget=60, engine=bs.Conjugate(noise=0.1)
    ),
    "table": lambda: bs.explain(jittery(score, 0.01), TRAIN[:2], TRAIN, budget=500),
    "exact table": lambda: bs.explain(jittery(score, 0.01), TRAIN[0], TRAIN[1:3], method="exact"),
    "loss": lambda: bs.explain_loss(jittery(score, 0.01), TRAIN[0], [0.5], TRAIN[1:4]),
    "one draw a call": lambda: bs.explain_game(shared_noise(0), 4),
}


def shared_noise(independent, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: x @ rng.normal(1, 0.3, x.shape[1]) + rng.normal(0, independent, len(x))


@pytest.mark.parametrize("case", RANDOM)
def test_a_random_model_is_neither_exact_nor_trustworthy(case):
    with pytest.warns(UserWarning, match="noisy=True"):
        result = RANDOM[case]()
    assert "exact" not in np.ravel(result.stop_reason)
    assert result.std.all()
    assert not result.diagnose().trustworthy


def test_rounding_in_single_precision_is_not_noise():
    def rounded(s):
        return (game(s) * (1 + 1e-7 * (len(s) % 3))).astype(np.float32)

    assert bs.explain_game(rounded, 5).stop_reason == "exact"


@pytest.mark.parametrize("spare", [0, 1, 2])
def test_repeats_never_stand_between_a_budget_and_the_exact_answer(spare):
    model = Counted(game)
    assert bs.explain_game(model, 6, budget=64 + spare).stop_reason == "exact"
    assert model.inputs == 64 + spare


@pytest.mark.parametrize("d", [4, 11])
def test_refine_takes_over_a_model_that_turns_out_to_jitter(d):
    model = Counted(jittery(game, 0.05))
    with pytest.warns(UserWarning, match="noisy=True"):
        first = bs.explain_game(model, d, budget=100)
    result = first.refine(model, budget=300, noisy=True)
    assert model.inputs <= 300
    assert result.diagnose().trustworthy
    assert (
        abs(result.values - bs.explain_game(game, d, budget=4096).values) < 4 * result.std
    ).all()


@pytest.mark.parametrize(
    ("independent", "rows", "budget"), [(0, 1, 100), (0, 40, 1000), (0.2, 40, 4000), (0.1, 40, 500)]
)
def test_noise_that_a_batch_shares_is_named(independent, rows, budget):
    with pytest.warns(UserWarning, match="batch"):
        result = bs.explain(
            shared_noise(independent),
            np.ones(8),
            TRAIN[:rows],
            noisy=True,
            budget=budget,
        )
    assert not result.diagnose().trustworthy


def test_one_input_a_batch_makes_shared_noise_independent():
    result = bs.explain_game(shared_noise(0), 5, noisy=True, budget=200, batch_size=1)
    assert (abs(result.values - 1) < 4 * result.std).all()


def test_an_ensemble_of_random_members_is_given_a_remedy_that_works():
    members = bs.Ensemble([jittery(lambda s, k=k: k * s.sum(axis=1), 0.1, k) for k in (1, 2)])
    with pytest.warns(UserWarning, match=r"refine\(model, noisy=True\)"):
        result = bs.explain_game(members, 4)
    assert not result.diagnose().trustworthy
    assert result.refine(members, noisy=True).diagnose().trustworthy
    assert bs.explain_game(members, 4, noisy=True).diagnose().trustworthy


@pytest.mark.parametrize("noisy", [False, True])
def test_the_summary_says_whether_the_noise_is_covered(noisy):
    result = bs.explain_game(lambda s: s.sum(axis=1) ** 2.0, 8, noisy=noisy, budget=60)
    assert ("cover the model's noise and the coalitions" in str(result)) == noisy
