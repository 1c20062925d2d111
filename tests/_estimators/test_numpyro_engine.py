"""NUTS against closed forms and exact values. Games have at most 16 players, and engines the same
draws, so that each prior is compiled once."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayeshap as bs
from bayeshap._core.posterior import Posterior
from bayeshap._estimators.nuts import engine as nuts

jax = pytest.importorskip("jax")
numpyro = pytest.importorskip("numpyro")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("nuts"),
    pytest.mark.filterwarnings("error::UserWarning"),
]

Engine = partial(bs.NumPyro, warmup=150)
WEIGHTS = np.linspace(-1, 1.5, 12)
# 4,000 draws are worth at least 2,000 independent ones: 4.5 standard errors, in posterior sds.
MEAN_ERROR = 4.5 / 2000**0.5


def smooth(s):
    return np.tanh(s @ WEIGHTS / 2)


def fit_of(result):
    return result._record.runs[0].fit


def shifted_normal(values):
    """Marginally each value is Normal(0.1, 0.01), by way of a parameter of the prior's own."""
    normal = numpyro.distributions.Normal
    offsets = numpyro.sample("offsets", normal(0, 0.006).expand(values.shape))
    return normal(0.1 + offsets, 0.008)


@pytest.mark.parametrize("interactions", [True, False])
def test_the_conjugate_model_agrees_with_the_closed_form(interactions):
    result = bs.explain_game(smooth, 12, budget=200)
    closed = result.refit(bs.Conjugate(interactions=interactions))
    sampled = result.refit(Engine(interactions=interactions))
    assert (np.abs(sampled.values - closed.values) <= MEAN_ERROR * closed.std).all()
    # The standard error of a 2.5% quantile is 0.06 sds of a normal, and more of a Student-t.
    for ours, theirs in zip(sampled.interval(), closed.interval(), strict=True):
        assert (np.abs(ours - theirs) <= 0.4 * closed.std).all()
    assert sampled.n_evaluations == closed.n_evaluations
    assert fit_of(sampled).trusted == fit_of(closed).trusted


def test_draws_follow_the_closed_forms_student_t():
    flat = Posterior(np.zeros((4, 1)), (np.eye(4) - 1 / 4)[None], np.full((4, 1), 4.0))
    draws = Engine()._sampled(flat, None, 0).samples[:, ::4, 0, 0].ravel() / flat.spread[0, 0]
    assert stats.kstest(draws, stats.t(4).cdf).pvalue > 1e-3


def test_draws_are_efficient_doubles_and_jax_is_left_alone():
    result = bs.explain_game(smooth, 12, budget=60, engine=Engine(likelihood="student_t"))
    fit = fit_of(result)
    assert fit.samples.shape == (4, 1000, 12, 1)
    total = result.predictions - result.base_values
    np.testing.assert_allclose(fit.samples.sum(axis=2), total, rtol=0, atol=1e-13)
    assert {"diverging", "energy", "lp", "acceptance_rate", "tree_depth"} <= set(fit.sample_stats)
    assert all(each.shape == (4, 1000) for each in fit.sample_stats.values())
    assert jax.numpy.ones(1).dtype == np.float32


@pytest.mark.parametrize("options", [{"noise": "by_size"}, {"prior": "horseshoe"}])
def test_outputs_of_any_unit_get_the_same_answer(options):
    units = np.array([1e-12, 1e12])
    result = bs.explain_game(lambda s: smooth(s)[:, None] * units, 12, budget=200)
    result = result.refit(Engine(**options, target_accept=0.95))  # as its warm-up is short
    values, std = result.values / units, result.std / units
    assert (np.abs(values[:, 0] - values[:, 1]) <= 2 * MEAN_ERROR * std[:, 0]).all()
    np.testing.assert_allclose(std[:, 0], std[:, 1], rtol=0.2)


def test_student_t_discounts_wrong_evaluations():
    def glitchy(s):
        return smooth(s) + 20 * (s @ (1 << np.arange(12)) % 53 == 9)

    result = bs.explain_game(glitchy, 12, budget=400, engine=bs.Conjugate(interactions=False))
    robust = result.refit(Engine(likelihood="student_t"))
    truth = bs.explain_game(smooth, 12, method="exact").values
    assert np.linalg.norm(robust.values - truth) < 0.1 * np.linalg.norm(result.values - truth)


@pytest.mark.parametrize("noise", ["constant", "by_size"])
def test_student_t_covers_where_the_outliers_are_real(noise):
    def jackpot(s):
        return s @ WEIGHTS + 3 * s[:, :5].all(axis=1)

    result = bs.explain_game(jackpot, 12, budget=400)
    low, high = result.refit(Engine(likelihood="student_t", noise=noise)).interval()
    truth = WEIGHTS + 0.6 * (np.arange(12) < 5)
    assert ((low <= truth) & (truth <= high)).sum() >= 9  # fails 0.2% of the time at 95%


def test_noise_by_size_keeps_the_kernels_weights():
    result = bs.explain_game(smooth, 12, budget=300)
    closed, sampled = result.refit(bs.Conjugate()), result.refit(Engine(noise="by_size"))
    assert (np.abs(sampled.values - closed.values) <= MEAN_ERROR * sampled.std).all()
    assert 2 / 3 < (sampled.std / closed.std).mean() < 3 / 2


def test_the_horseshoe_agrees_with_importance_sampling():
    mean = np.array([12.0, -9, 1.5, -1, 0.5, -0.3])
    flat = Posterior(mean[:, None], (np.eye(6) - 1 / 6)[None], np.full((6, 1), 1e6))
    found = Engine(prior="horseshoe")._sampled(flat, None, 0)
    # Given the scales, the values are normal; the scales come from their prior.
    rng = np.random.default_rng(0)
    usual = np.exp(np.log(mean**2 + 5 / 6).mean() / 2)
    own = (usual * rng.standard_cauchy((400_000, 1)) * rng.standard_cauchy((400_000, 6))) ** 2
    kept = own / (own + 1)
    gap = mean.sum() - (kept * mean).sum(axis=1)
    log_weight = stats.norm.logpdf(mean, 0, np.sqrt(own + 1)).sum(axis=1)
    log_weight += stats.norm.logpdf(gap, 0, np.sqrt(kept.sum(axis=1)))
    given = kept * (mean + (gap / kept.sum(axis=1))[:, None])
    expected = np.exp(log_weight - logsumexp(log_weight)) @ given
    assert np.abs(expected - mean).max() > 0.25
    np.testing.assert_allclose(found.mean[:, 0], expected, atol=MEAN_ERROR)


def test_the_users_prior_agrees_with_the_normal_update():
    mean = np.array([0.13, 0.08, 0.1, 0.12])
    flat = Posterior(mean[:, None], 1e-4 * (np.eye(4) - 1 / 4)[None], np.full((4, 1), 1e6))
    engine = Engine(prior=shifted_normal)._for_players(np.array([0, 1, 3, 4]), 5)
    found = engine._sampled(flat, None, 0)
    # The prior is as precise as the data, so it halves the distances and the variance.
    sd = (0.75e-4 / 2) ** 0.5
    np.testing.assert_allclose(found.mean[:, 0], (mean + mean.mean()) / 2, atol=MEAN_ERROR * sd)
    np.testing.assert_allclose(found.std, sd, rtol=0.1)


SCALE = 1.0


@pytest.mark.parametrize("kind", ["global", "closure", "attribute", "array", "inner jit"])
def test_a_prior_is_compiled_again_only_if_what_it_reads_has_changed(kind, monkeypatch):
    from bayeshap._estimators.nuts import model

    scale, holder, scales = 1.0, SimpleNamespace(scale=1.0), np.ones(2000)
    centres = np.ones(2000)

    def prior(values):
        centre = jax.jit(lambda: jax.numpy.log(centres))()
        return numpyro.distributions.Normal(centre, SCALE * scale * holder.scale * scales)

    def program():
        with jax.enable_x64(True):
            return model._compiled(model._traced(own), 1000, 150)

    own = model._Own(bs.NumPyro(prior=prior).prior, 2000)
    first = program()
    assert program() is first
    changed = 1 + 1e-12
    if kind == "global":
        monkeypatch.setitem(globals(), "SCALE", changed)
    scale = changed if kind == "closure" else 1.0
    holder.scale = changed if kind == "attribute" else 1.0
    scales[1000] = changed if kind == "array" else 1.0
    centres[1000] = changed if kind == "inner jit" else 1.0
    assert program() is not first


@pytest.mark.parametrize("likelihood", ["normal", "student_t"])
def test_background_estimator_with_a_null_player_under_a_rule(likelihood):
    background = np.random.default_rng(0).normal(size=(400, 8))
    background[:, 2] = 1
    row = np.append([3, -1, 1], np.ones(5))

    def model(x):
        return np.tanh(x @ WEIGHTS[:8])

    rule = bs.Width(relative=0.3) & bs.TopK(1)
    result = bs.explain(model, row, background, until=rule, engine=Engine(likelihood=likelihood))
    run = result._record.runs[0]
    assert (run.estimator, run.reason) == ("chains", "met")
    assert (run.posterior.samples[:, :, 2] == 0).all()
    np.testing.assert_allclose(run.fit.samples.sum(axis=2), (run.prediction - run.base)[0])
    low, high = result.interval(0.999)
    truth = bs.explain(model, row, background, method="exact").values
    assert ((low <= truth) & (truth <= high)).all()


def test_a_noisy_total_keeps_its_error():
    rng = np.random.default_rng(0)
    closed = bs.explain_game(
        lambda s: smooth(s) + rng.normal(size=len(s)), 12, budget=2000, noisy=True
    )
    sampled = closed.refit(Engine())
    totals = fit_of(sampled).samples.sum(axis=2)
    assert totals.std() == pytest.approx(fit_of(closed).scale.sum() ** 0.5, rel=0.15)
    np.testing.assert_allclose(sampled.draws(9).sum(axis=1), closed.values.sum())


def test_exact_answers_stay_exact():
    result = bs.explain_game(lambda s: s[:, :3].all(axis=1), 5, engine=Engine(prior="horseshoe"))
    assert result.stop_reason == "exact"
    assert (result.std == 0).all()
    np.testing.assert_allclose(result.values, np.repeat([1 / 3, 0], [3, 2]), atol=1e-12)


@pytest.mark.parametrize("options", [{"likelihood": "student_t"}, {"prior": "horseshoe"}])
@pytest.mark.parametrize("slopes", [WEIGHTS, 0 * WEIGHTS], ids=["additive", "constant"])
def test_a_game_without_residuals(options, slopes):
    engine = Engine(**options, target_accept=0.95)  # as its warm-up is short
    result = bs.explain_game(lambda s: s @ slopes, 12, budget=100).refit(engine)
    np.testing.assert_allclose(result.values, slopes, atol=1e-6)


def test_one_program_serves_other_rows_and_more_evidence():
    from bayeshap._estimators.nuts.model import _compiled

    for d, budget in ((9, 60), (11, 300)):
        result = bs.explain_game(lambda s: np.sin(s.sum(axis=1) + s[:, 0]), d, budget=budget)
        result.refit(Engine(noise="by_size"))
    assert _compiled(None, 1000, 150)._cache_size() == 1


def test_divergences_warn_once():
    result = bs.explain_game(smooth, 12, budget=100)
    with pytest.warns(UserWarning, match="divergent|R-hat") as caught:
        result.refit(Engine(prior="horseshoe", target_accept=0.01))
    assert [str(each.message) for each in caught].count(nuts.DIVERGED) == 1


@pytest.mark.parametrize("chains", [1, 4])
def test_chains_that_disagree_are_a_caution(chains):
    moves = np.random.default_rng(0).normal(size=(chains, 2000, 3, 1))
    flat = replace(Posterior.certain(np.zeros((3, 1))), exact=False)
    calm = {"diverging": np.zeros((chains, 2000), bool)}
    assert nuts._posterior(flat, moves, calm).cautions == ()
    moves[0, :1000, 1] += 1
    assert nuts._posterior(flat, moves, calm).cautions == (nuts.UNMIXED,)


@pytest.mark.parametrize(
    "options",
    [{"likelihood": "t"}, {"noise": 1.0}, {"prior": "lasso"}, {"draws": 0}, {"target_accept": 1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        bs.NumPyro(**options)


@pytest.mark.parametrize(
    "prior", [lambda values: None, lambda values: numpyro.distributions.Normal(np.zeros(3))]
)
def test_a_bad_prior_fails_before_any_model_call(prior):
    with pytest.raises(ValueError, match="prior failed on an array of 12 values"):
        bs.explain_game(pytest.fail, 12, engine=bs.NumPyro(prior=prior))


def test_without_the_extra_the_error_says_what_to_install():
    code = (
        "import sys; sys.modules['jax'] = sys.modules['numpyro'] = None; import bayeshap as bs;"
        "bs.explain_game(lambda s: sys.exit('called'), 12, engine=bs.NumPyro())"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install "bayeshap[numpyro]"' in error.splitlines()[-1]
