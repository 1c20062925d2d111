from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from truth import Counted, assert_covers, shapley

import bayeshap as bs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 5))
BACKGROUND = X[-12:]


def score(x):
    return x[:, 0] * x[:, 1] * x[:, 2] + 2 * x[:, 3] + x[:, 0]


def chance(x):
    return expit(score(x) - 2)


TARGETS = score(X) + RNG.normal(size=len(X))
EVENTS = RNG.random(len(X)) < chance(X)


def squared(p, y):
    return ((p - y) ** 2).reshape(len(p), -1).sum(axis=1)


def log(p, y):
    return -np.log(np.where(y, p, 1 - p))


def brute(model, loss, rows, labels, background, weights=None, columns=None):
    """(rows, players). `columns` turns coalitions of 3 players into the columns kept."""

    def value(coalitions, row, label):
        keep = coalitions if columns is None else columns(coalitions)
        mixed = np.where(keep[:, None], row, background)
        found = model(mixed.reshape(-1, len(row)))
        found = found.reshape(*mixed.shape[:2], *found.shape[1:])
        return -loss(np.average(found, axis=1, weights=weights), label)

    d = rows.shape[1] if columns is None else 3
    pairs = zip(rows, labels, strict=True)
    return np.array([shapley(lambda s, x=x, y=y: value(s, x, y), d) for x, y in pairs])


def hits(result, expected):
    low, high = result.interval()
    return ((low <= expected) & (expected <= high))[..., :4]  # the last feature is null


LOSSES = {
    "squared": (score, "squared", squared, TARGETS),
    "log": (chance, "log", log, EVENTS),
    "own": (score, lambda p, y: abs(p - y), lambda p, y: abs(p - y), TARGETS),
}


@pytest.mark.filterwarnings("ignore:These 10 rows")
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("background", [BACKGROUND, BACKGROUND[:1]], ids=["marginal", "baseline"])
def test_against_brute_force(name, background):
    model, loss, function, y = LOSSES[name]
    expected = brute(model, function, X[:10], y[:10], background)
    for method in ("exact", "bayes"):
        rows = bs.explain_loss(model, X[:10], y[:10], background, loss=loss, method=method)
        np.testing.assert_allclose(rows.values, expected, atol=1e-12)
    np.testing.assert_allclose(rows.predictions, -function(model(X[:10]), y[:10]))
    np.testing.assert_allclose(rows.predictions - rows.base_values, expected.sum(axis=1))
    case = (model, X[:10], y[:10], background)
    these = bs.explain_global(*case, loss=loss, method="exact", population=False)
    wider = bs.explain_global(*case, loss=loss, method="exact")
    for result in (these, wider):
        np.testing.assert_allclose(result.values, expected.mean(axis=0), atol=1e-12)
        assert result.stop_reason == "exact"
        assert result.n_evaluations == 10 + len(background) * (1 + 10 * 30) + 8  # with repeats
    assert not these.std.any()
    error = expected[:, :4].std(axis=0, ddof=1) / 10**0.5
    np.testing.assert_allclose(wider._record.runs[0].fit.spread[:4, 0], error)


def test_groups_fixed_weights_and_link():
    background, weights = X[-300:], np.random.default_rng(1).exponential(size=300) ** 2
    options = {"groups": {"pair": [0, 4]}, "fixed": [2], "background_weights": weights}
    options |= {"link": "logit", "loss": "log"}
    expected = brute(
        lambda x: logit(chance(x)),
        lambda margin, y: log(expit(margin), y),
        X[:20],
        EVENTS[:20],
        background,
        weights,
        lambda s: s[:, [0, 1, 0, 2, 0]] | (np.arange(5) == 2),
    )
    case = (chance, X[:20], EVENTS[:20], background)
    np.testing.assert_allclose(
        bs.explain_loss(*case, method="exact", **options).values, expected, atol=1e-9
    )
    options |= {"method": "permutation"}
    for result, truth in (
        (bs.explain_loss(*case, budget=10_000, **options), expected),
        (
            bs.explain_global(*case, budget=50_000, population=False, **options),
            expected.mean(axis=0),
        ),
    ):
        low, high = result.interval(1 - 1e-3 / truth.size)
        assert ((low <= truth) & (truth <= high)).all()
        np.testing.assert_allclose(result.values.sum(axis=-1), truth.sum(axis=-1), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("method", ["bayes", "kernel", "owen"])
def test_a_large_background_is_sampled_and_covered(name, method):
    model, loss, function, y = LOSSES[name]
    expected, counted = brute(model, function, X[:100], y[:100], X[-1000:]), Counted(model)
    result = bs.explain_loss(
        counted, X[:100], y[:100], X[-1000:], loss=loss, budget=9000, method=method
    )
    assert sum(counted.sizes) == (result.n_evaluations - 1000).sum() + 1000
    assert (result.n_evaluations <= 9000).all()
    np.testing.assert_allclose(result.values.sum(axis=1), expected.sum(axis=1), atol=1e-9)
    assert_covers(hits(result, expected))


@pytest.mark.slow
def test_the_squared_loss_has_no_bias_on_small_blocks():
    expected = brute(score, squared, X[:1], TARGETS[:1], X[-1000:])[0]
    case = (score, X[:1], TARGETS[:1], X[-1000:])
    found = np.array([bs.explain_loss(*case, budget=9000, seed=s).values[0] for s in range(100)])
    assert (abs(found.mean(axis=0) - expected) <= 3.9 * found.std(axis=0) / 10 + 1e-12).all()


def test_the_error_falls_to_nothing_with_the_budget():
    case = (chance, X[:8], EVENTS[:8], X[-1500:])
    expected = brute(chance, log, *case[1:])
    results = [bs.explain_loss(*case, loss="log", budget=b) for b in (3000, 30_000, 46_501)]
    small, large, whole = (np.linalg.norm(r.values - expected) for r in results)
    assert large < small / 2
    assert whole < 1e-12
    assert abs(results[0].values[:, 4]).max() < 1e-15


def test_a_row_does_not_depend_on_its_batch():
    options = {"background": X[-500:], "budget": 4000}
    together = bs.explain_loss(score, X[:3], TARGETS[:3], **options)
    alone = bs.explain_loss(score, X[2], TARGETS[2], **options, batch_size=77)
    np.testing.assert_allclose(alone.values[0], together.values[2], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("n_background", [12, 200])
@pytest.mark.parametrize("population", [True, False])
def test_global_coverage(n_background, population):
    background = X[-n_background:]
    rows = brute(chance, log, X[:600], EVENTS[:600], background)
    found = []
    for seed in range(60):
        drawn = np.random.default_rng(seed).integers(600, size=300)
        case = (chance, X[drawn], EVENTS[drawn], background)
        result = bs.explain_global(
            *case, loss="log", population=population, budget=45_000, seed=seed
        )
        assert result.n_evaluations <= 45_000
        found.append(hits(result, (rows if population else rows[drawn]).mean(axis=0)))
    assert_covers(found)
    np.testing.assert_allclose(result.draws(5).sum(axis=1), rows[drawn].sum(axis=1).mean())
    assert ("not collected" in str(result.summary())) == population


def test_global_ends_once_only_more_rows_would_help():
    case = (score, X[:200], TARGETS[:200], X[-200:])
    floor = bs.explain_global(*case, method="exact")
    result = bs.explain_global(*case)
    assert result.stop_reason == "met"
    assert result.n_evaluations < floor.n_evaluations / 10
    sources = result._record.runs[0].fit.sources
    assert sources["data rows"] >= 0.9 * sum(sources.values())
    rule = bs.Width(relative=0.01)
    with pytest.warns(UserWarning, match="No number of further evaluations|data rows"):
        result = bs.explain_global(*case, until=rule, method="permutation", budget=10**8)
    assert (result.stop_reason, result.evaluations_to_go(rule)) == ("budget", np.inf)
    assert result.n_evaluations < 10**7


@pytest.mark.parametrize("explain", [bs.explain_loss, bs.explain_global])
def test_a_noisy_model_has_the_loss_of_its_mean(explain):
    rng = np.random.default_rng(0)
    expected = brute(score, squared, X[:8], TARGETS[:8], BACKGROUND)
    options = {} if explain is bs.explain_loss else {"population": False}
    expected = expected.mean(axis=0) if options else expected
    case = (lambda x: score(x) + 2 * rng.normal(size=len(x)), X[:8], TARGETS[:8], BACKGROUND)
    low, high = explain(*case, noisy=True, budget=60_000, **options).interval(
        1 - 1e-3 / expected.size
    )
    assert ((low <= expected) & (expected <= high)).all()


def test_conditional_removal_against_the_closed_form():
    covariance = np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
    data = np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, 500)
    mean, covariance, slopes = data.mean(axis=0), np.cov(data.T), np.array([1.0, 0, -2])

    def value(s):
        moved = covariance[:, s] @ np.linalg.solve(covariance[s][:, s], (data[0] - mean)[s])
        return -(((mean + moved) @ slopes - 1.5) ** 2)

    expected = shapley(lambda coalitions: [value(s) for s in coalitions], 3)
    result = bs.explain_loss(
        lambda x: x @ slopes, data[0], 1.5, data, removal="gaussian", method="exact"
    )
    np.testing.assert_allclose(result.values[0], expected, rtol=1e-6)


@pytest.mark.parametrize("classes", [["yes", "no"], [True, False], [1, -1], [7, 3], [2.0, 1.0]])
def test_labels_are_mapped_by_the_estimators_classes(classes):
    frame = pd.DataFrame(X, columns=list("abcde"))
    y = pd.Series(np.where(EVENTS, *classes))
    model = LogisticRegression().fit(frame, y)
    column = list(model.classes_).index(classes[0])
    expected = brute(
        lambda x: model.predict_proba(pd.DataFrame(x, columns=frame.columns))[:, column],
        log, X[:6], EVENTS[:6], BACKGROUND,
    )  # fmt: skip
    rest = (frame[:6], y[:6].astype("category"), frame[-12:])
    for result in (
        bs.explain_loss(model, *rest),
        bs.explain_loss(model.predict_proba, *rest, loss="log"),
        bs.explain_loss(model, *rest, output=classes[1]),
    ):
        np.testing.assert_allclose(result.values, expected, atol=1e-12)
        assert result.output_names is None


def test_plain_functions_and_their_labels():
    expected = brute(chance, log, X[:9], EVENTS[:9], BACKGROUND)
    for model in (chance, lambda x: np.column_stack([1 - chance(x), chance(x)])):
        for y in (EVENTS, EVENTS * 1.0, 2 * EVENTS - 1, EVENTS[:, None], np.eye(2)[EVENTS * 1]):
            result = bs.explain_loss(model, X[:9], y[:9], BACKGROUND, loss="log")
            np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_three_classes_and_several_targets():
    names = np.array(["low", "mid", "high"])[np.digitize(TARGETS, [-1, 1])]
    classifier = LogisticRegression().fit(X, names)
    one_hot = names[:4, None] == classifier.classes_
    both = np.column_stack([TARGETS, X[:, 1]])
    regressor = LinearRegression().fit(X, both)
    for model, y, loss, predict, function, labels in (
        (classifier, names, None, classifier.predict_proba, lambda p, y: -np.log(p @ y), one_hot),
        (classifier, names, "squared", classifier.predict_proba, squared, one_hot),
        (regressor, both, None, regressor.predict, squared, both[:4]),
    ):
        result = bs.explain_loss(model, X[:4], y[:4], BACKGROUND, loss=loss)
        expected = brute(predict, function, X[:4], labels, BACKGROUND)
        np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_own_loss_gets_every_output_and_the_labels_as_given():
    def cost(p, y):
        return np.where(y == "bad", 5 * p[:, 0], p[:, 1])

    def model(x):
        return np.column_stack([1 - chance(x), chance(x)])

    y = np.where(EVENTS[:5], "bad", "good")
    result = bs.explain_loss(model, X[:5], list(y), BACKGROUND, loss=cost)
    np.testing.assert_allclose(result.values, brute(model, cost, X[:5], y, BACKGROUND), atol=1e-12)


def test_a_probability_of_zero_is_clipped_with_a_warning():
    def xor(x):  # right on the row and on the baseline, and surely wrong between them
        return (x[:, 0] == x[:, 1]) * 1.0

    with pytest.warns(UserWarning, match="clipped to 1e-12"):
        result = bs.explain_loss(xor, np.ones(2), 1, np.zeros(2), loss="log")
    assert np.isfinite(result.values).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (TARGETS[:9], {}, "one label for each row"),
        (np.r_[TARGETS[:9], np.nan], {}, "missing.*row 9"),
        (["a"] * 9 + [None], {"loss": "log"}, "missing.*row 9"),
        (["a", "b"] * 5, {"loss": "log"}, "classes_"),
        (["a", "b"] * 5, {"loss": "squared"}, "needs numbers"),
        (TARGETS[:10], {"loss": "log"}, "needs classes"),
        (EVENTS[:10], {}, "Give loss="),
        (TARGETS[:10], {"loss": "mse"}, "'squared', 'log'"),
        (TARGETS[:10], {"budget": 30}, "least that works"),
    ],
)
@pytest.mark.parametrize("explain", [bs.explain_loss, bs.explain_global])
def test_refused_before_any_model_call(explain, y, options, message):
    model = Counted(chance)
    with pytest.raises(ValueError, match=message):
        explain(model, X[:10], y, BACKGROUND, **options)
    assert model.sizes == []


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        (EVENTS[:10], "log", "needs probabilities"),
        (np.arange(10) % 3, "log", "need 3 classes"),
        (X[:10, :2], "squared", "1 outputs and y has 2"),
        (TARGETS[:10], lambda p, y: np.mean(p - y), "not their mean"),
        (TARGETS[:10], lambda p, y: np.where(p > 1, np.nan, p), "loss returned nan"),
    ],
)
def test_refused_at_the_first_answers(y, loss, message):
    with pytest.raises(ValueError, match=message):
        bs.explain_loss(score, X[:10], y, BACKGROUND, loss=loss)


def test_other_refusals():
    model = LogisticRegression().fit(X, np.where(EVENTS, "yes", "no"))
    with pytest.raises(ValueError, match="classes are 'no', 'yes'"):
        bs.explain_loss(model, X[:10], EVENTS[:10], BACKGROUND)
    with pytest.raises(ValueError, match="population=False"):
        bs.explain_global(score, X[:3], TARGETS[:3], BACKGROUND)
    with pytest.warns(UserWarning, match="gradient is not used"):
        bs.explain_loss(score, X[0], TARGETS[0], BACKGROUND, gradient=np.ones_like)


@pytest.mark.parametrize("explain", [bs.explain_loss, partial(bs.explain_global, population=False)])
def test_save_load_and_refine(explain, tmp_path):
    model, loss = Counted(score), LOSSES["own"][1]
    first = explain(model, X[:10], TARGETS[:10], X[-1000:], loss=loss, budget=4000)
    first.save(tmp_path / "result")
    loaded = bs.load(tmp_path / "result")
    np.testing.assert_array_equal(loaded.values, first.values)
    with pytest.raises(ValueError, match="loss="):
        loaded.refine(model, budget=20_000)
    second = loaded.refine(model, budget=20_000, loss=loss)
    np.testing.assert_array_equal(second.values, first.refine(model, budget=20_000).values)
    assert np.linalg.norm(second.std) < np.linalg.norm(first.std)
