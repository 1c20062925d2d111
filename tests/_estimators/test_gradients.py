"""`explain(..., gradient=)`: less variance from a right gradient, no harm from a wrong one."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from truth import least_hits, table_shapley

import bayeshap as bs
from bayeshap._estimators.gradients.network import VALUE_WEIGHT, Examples, Network, derivative

D, RNG = 7, np.random.default_rng(0)
BACKGROUND, ROW = RNG.normal(size=(600, D)), RNG.normal(size=(1, D))
FIRST, SECOND = RNG.normal(size=(D, 3)) / 2, RNG.normal(size=3)
FIRST[-1] = 0  # an unused feature


def model(x):
    return np.tanh(np.asarray(x) @ FIRST) @ SECOND


def gradient(x):
    return (SECOND / np.cosh(np.asarray(x) @ FIRST) ** 2) @ FIRST.T


EXACT = table_shapley(model, ROW[0], BACKGROUND)


def run(gradient, model=model, budget=2600, **options):
    return bs.explain(model, ROW, BACKGROUND, budget=budget, gradient=gradient, **options)


@pytest.fixture(scope="module")
def plain():
    return run(None)


@pytest.fixture(scope="module")
def with_gradient():
    return run(gradient)


def variance(result):
    return (result.std**2).sum()


def hits(result):
    low, high = result.interval()
    return ((low[0] - 1e-12 <= EXACT) & (high[0] + 1e-12 >= EXACT))[:-1].sum()


def test_the_networks_derivative_is_that_of_its_loss():
    points, cells = RNG.normal(size=(5, 4)), RNG.normal(size=(3, 4))
    batch = Examples(points, RNG.normal(size=(5, 4)), 1.0 * (points > -1), cells, np.arange(3.0))
    weights, direction = RNG.normal(size=(2, Network.size(4))) / 5

    def loss(weights):
        net, steps = Network.of(weights, 4), 1e-5 * np.eye(4)
        slopes = np.stack([net(points + h) - net(points - h) for h in steps], axis=1) / 2e-5
        errors = ((slopes - batch.slopes) ** 2 * batch.known).sum(axis=1).mean()
        return (errors + VALUE_WEIGHT * ((net(cells) - batch.values) ** 2).mean()) / 2

    found = np.zeros_like(weights)
    derivative(Network.of(weights, 4), batch, Network.of(found, 4))
    expected = (loss(weights + 1e-5 * direction) - loss(weights - 1e-5 * direction)) / 2e-5
    assert found @ direction == pytest.approx(expected, rel=1e-4)


def test_a_gradient_halves_the_variance(plain, with_gradient):
    assert variance(with_gradient) < 0.5 * variance(plain)
    assert with_gradient.values.sum() == pytest.approx(EXACT.sum(), abs=1e-12)
    assert with_gradient.values[0, -1] == with_gradient.std[0, -1] == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The gradient does not account")
@pytest.mark.parametrize(
    "given",
    [
        gradient,
        lambda x: gradient(x) * [2, 0, 1, 1, -0.5, 1.5, 1] + np.sin(3 * x) / 5,
        lambda x: np.roll(gradient(x), 1, axis=1),
    ],
    ids=["right", "partly wrong", "shuffled"],
)
def test_coverage_holds_for_any_gradient(given):
    runs = 12
    found = sum(hits(run(given, budget=1700, seed=seed)) for seed in range(runs))
    assert found >= least_hits(runs * (D - 1), 0.95)


@pytest.mark.parametrize("wrong", [np.zeros_like, lambda x: 1e200 * gradient(x)])
def test_a_gradient_that_is_plainly_wrong_is_reported(wrong, plain):
    with pytest.warns(UserWarning, match="gradient does not account"):
        result = run(wrong)
    assert variance(result) < 2 * variance(plain)


def test_a_gradient_is_charged_as_three_evaluations():
    asked = {"model": 0, "gradient": 0}

    def counted(name, function):
        def call(x):
            asked[name] += len(x)
            return function(x)

        return call

    result = run(counted("gradient", gradient), counted("model", model))
    assert asked["gradient"] > 0
    assert asked["model"] + 3 * asked["gradient"] == result.n_evaluations[0] <= 2600


def test_the_answer_has_no_units_and_does_not_depend_on_batches(with_gradient):
    scaled = run(lambda x: 1e12 * gradient(x), lambda x: 1e12 * model(x), batch_size=37)
    np.testing.assert_allclose(scaled.values / 1e12, with_gradient.values, rtol=1e-7)


def test_refine_goes_on_from_a_saved_result(with_gradient, tmp_path):
    with_gradient.save(tmp_path / "result")
    loaded = bs.load(tmp_path / "result")
    further = with_gradient.refine(model, budget=8000)
    again = loaded.refine(model, budget=8000, gradient=gradient)
    np.testing.assert_array_equal(again.values, further.values)
    assert variance(further) < 0.4 * variance(with_gradient)
    assert abs(further.values[0] - EXACT).max() < 5 * further.std.max()


def test_a_rule_is_met_sooner():
    results = [run(g, budget=30_000, until=bs.Width(relative=0.02)) for g in (None, gradient)]
    assert results[1].stop_reason[0] == "met"
    assert results[1].n_evaluations[0] < results[0].n_evaluations[0]


def test_outputs_find_their_gradient(plain):
    def classes(x):
        return np.column_stack([1 - model(x), model(x)])

    both = run(gradient, classes)
    np.testing.assert_allclose(both.values[..., 0], -both.values[..., 1], atol=1e-12)
    assert variance(both) < variance(plain)
    one = run(lambda x: np.stack([np.sin(x), gradient(x)], axis=2), classes, output=1)
    assert variance(one) < 0.5 * variance(plain)


def test_frames_with_groups_fixed_columns_strings_and_missing_cells():
    frame = pd.DataFrame(np.vstack([ROW, BACKGROUND]), columns=list("abcdefg"))
    frame["g"] = np.where(frame["g"] > 0, "yes", "no")
    frame.loc[1::11, "c"] = np.nan

    def numbers(x):
        return x.assign(g=0.0).fillna(0).to_numpy()

    def on_frames(x):
        return model(numbers(x)) + 0.3 * (x["g"] == "yes")

    options = {"groups": {"ab": ["a", "b"]}, "fixed": ["d"], "budget": 2600}
    exact = bs.explain(on_frames, frame[:1], frame[1:], **options | {"budget": 10**6})
    without = bs.explain(on_frames, frame[:1], frame[1:], **options)
    result = bs.explain(
        on_frames, frame[:1], frame[1:], gradient=lambda x: gradient(numbers(x)), **options
    )
    assert variance(result) < 0.7 * variance(without)
    assert (abs(result.values - exact.values) < 4 * result.std + 1e-12).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda x: x[:, 0], "one slope for each cell"),
        (lambda x: x.T, "one slope for each cell"),
        (lambda x: None, "one slope for each cell"),
        (lambda x: x * np.nan, "gradient returned NaN"),
    ],
)
def test_a_malformed_gradient_is_an_error(bad, message):
    with pytest.raises(ValueError, match=message):
        run(bad)


def jax_classes(x):
    import jax

    chance = jax.nn.sigmoid(jax.numpy.tanh(x @ FIRST) @ SECOND)
    return jax.numpy.stack([1 - chance, chance], axis=1)


@pytest.mark.slow
def test_jax_gradient(plain):
    jax = pytest.importorskip("jax")
    before, x = jax.config.jax_enable_x64, BACKGROUND[:5]
    of_logit = bs.jax_gradient(jax_classes, output=1, link="logit")
    np.testing.assert_allclose(of_logit(x), gradient(x), atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(of_logit))(x), of_logit(x))
    assert bs.jax_gradient(jax_classes)(x).shape == (5, D, 2)
    with warnings.catch_warnings(action="error", category=UserWarning):
        result = run(of_logit, jax_classes, output=1, link="logit")
    assert variance(result) < 0.5 * variance(plain)
    assert jax.config.jax_enable_x64 == before

    with pytest.raises(TypeError, match="can't differentiate"):
        bs.jax_gradient(model)(x)
    with pytest.raises(ValueError, match="out of range"):
        bs.jax_gradient(jax_classes, output=2)(x)
