"""FastSHAP on small tables, against exact values. Each shape of network compiles once."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, stdtrit

import bayeshap as bs
from bayeshap._api.fastshap.conformal import Errors

pytest.importorskip("optax")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("fastshap"),
    pytest.mark.filterwarnings("error::UserWarning"),
]

TRAIN, NEW = np.split(np.random.default_rng(0).normal(size=(550, 5)), [400])
BACKGROUND = TRAIN[:10] + 0.5
BUDGET = 200_000


def model(x):
    """It has a three-way interaction, on which wrong kernel weights would show."""
    return np.tanh(x[:, 0] + x[:, 1]) + x[:, 2] + np.tanh(x[:, :3]).prod(axis=1) + x[:, 3] / 3


def error(values, exact):
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)


def trained(function=model, **options):
    return bs.FastSHAP(function, BACKGROUND, hidden=[32]).fit(TRAIN, budget=BUDGET, **options)


@pytest.fixture(scope="module")
def fast():
    return trained()


@pytest.fixture(scope="module")
def exact():
    return bs.explain(model, NEW, BACKGROUND, method="exact").values


def test_values_are_near_the_exact_ones_and_add_up(fast, exact):
    result = fast.explain(NEW)
    assert error(result.values, exact) < 0.1
    assert fast.error == pytest.approx(error(result.values, exact), rel=0.5)
    total = model(NEW) - model(BACKGROUND).mean()
    np.testing.assert_allclose(result.values.sum(axis=1), total, atol=1e-12)
    np.testing.assert_allclose(result[:3].draws(5).sum(axis=2), np.tile(total[:3], (5, 1)))
    assert set(result.n_evaluations) == {1}
    assert set(result.stop_reason) == {"budget"}


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_cover(fast, exact, level):
    low, high = fast.explain(NEW).interval(level)
    # 67 calibration rows and 150 new ones, each worth about two independent values.
    sd = np.sqrt(level * (1 - level) * (1 / 134 + 1 / 300))
    assert level - 3 * sd < np.mean((low <= exact) & (exact <= high)) < level + 0.1 + 3 * sd


def test_calibration_follows_heavy_tails_and_uneven_errors():
    rng = np.random.default_rng(0)
    values, distance = rng.normal(size=(6000, 8, 1)), np.ones(6000)
    truth = values + (0.1 + np.abs(values)) * rng.standard_t(3, values.shape) / 10
    errors = Errors.shaped(values[:500], distance[:500], truth[:500])
    errors = errors.calibrated(values[500:3000], distance[500:3000], truth[500:3000])
    spread = np.sqrt(np.einsum("nkjj->njk", errors.scale(values, distance)))
    scores, large = (np.abs(values - truth) / spread)[3000:], np.abs(values[3000:]) > 1
    for level in (0.5, 0.9, 0.99):
        covered = scores <= stdtrit(errors.dof, (1 + level) / 2)
        assert level - 0.015 < covered.mean() < level + 0.04
        assert covered[large].mean() > level - 0.06


def test_the_budget_holds_and_units_do_not_matter(fast, exact, capsys):
    sizes = []

    def scaled(x):
        sizes.append(len(x))
        return 2.0**-40 * model(x)

    tiny = trained(scaled, batch_size=5000, progress=True)
    assert 0.5 * BUDGET < sum(sizes) == tiny.n_evaluations <= BUDGET
    assert max(sizes) <= 5000
    assert "Training" in capsys.readouterr().err
    ours, theirs = tiny.explain(NEW), fast.explain(NEW)  # so the seed decides all, too
    np.testing.assert_allclose(ours.values * 2.0**40, theirs.values, atol=1e-9)
    np.testing.assert_allclose(ours.std * 2.0**40, theirs.std, rtol=1e-6)


def test_a_row_gets_the_same_answer_in_any_batch(fast):
    alone, among = fast.explain(NEW[7])[0], fast.explain(NEW)[7]
    np.testing.assert_allclose(alone.draws(3), among.draws(3), atol=1e-9)


def test_rows_unlike_the_training_rows_warn(fast):
    rows = NEW[:4].copy()
    rows[2, 1] = 12
    with pytest.warns(UserWarning, match=r"1 of 4 rows are unlike.*positions 2.*'x1'"):
        fast.explain(rows)
    with pytest.warns(UserWarning, match="As a whole"):
        fast.explain(np.clip(1.5 * NEW, -2.5, 2.5))


def test_the_result_reports_saves_and_refines(fast, exact, tmp_path):
    result = fast.explain(NEW[:2])
    assert "the network's error" in str(result[0])
    result.save(tmp_path / "result")
    refined = bs.load(tmp_path / "result").refine(model, budget=1000)
    np.testing.assert_allclose(refined.values, exact[:2], atol=1e-12)


def test_a_saved_explainer_runs_without_jax(fast, tmp_path):
    fast.save(tmp_path / "fast")
    np.save(tmp_path / "rows.npy", NEW[:2])
    code = """if True:
        import sys; sys.modules["jax"] = sys.modules["optax"] = None
        import numpy as np, bayeshap as bs
        f = lambda x: np.tanh(x[:, 0] + x[:, 1]) + x[:, 2] + np.tanh(x[:, :3]).prod(1) + x[:, 3] / 3
        fast, rows = bs.FastSHAP.load(sys.argv[1] + "/fast", f), np.load(sys.argv[1] + "/rows.npy")
        print(np.array(fast.explain(rows).interval()).tolist())
        fast.fit(rows)
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    np.testing.assert_allclose(json.loads(done.stdout), fast.explain(NEW[:2]).interval())
    assert 'pip install "bayeshap[networks]"' in done.stderr.splitlines()[-1]


def test_loading_refuses_another_model_and_other_files(fast, tmp_path, monkeypatch):
    path = tmp_path / "fast"
    fast.save(path)
    with pytest.raises(ValueError, match="not the model"):
        bs.FastSHAP.load(path, lambda x: model(x) + 1)
    monkeypatch.setattr("bayeshap._api.fastshap.saving.VERSION", 0)
    with pytest.raises(ValueError, match="newer"):
        bs.FastSHAP.load(path, model)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        bs.FastSHAP.load(path, model)


def test_a_classifier_on_a_frame_with_categories_groups_and_gaps(tmp_path):
    frame = pd.DataFrame(TRAIN[:, :3], columns=["a", "b", "c"])
    frame["home"] = pd.Categorical.from_codes(np.arange(400) % 3, ["own", "rent", "other"])
    frame.loc[::7, "a"] = np.nan

    class Classifier:
        classes_ = np.array(["no", "yes"])

        def predict_proba(self, x):
            assert x.dtypes.equals(frame.dtypes)
            chance = expit(
                x.a.fillna(2) + x.b.fillna(0) * (x.home == "rent") + x.c - (x.home == "own")
            )
            return np.column_stack([1 - chance, chance])

    options = {"groups": {"b and c": ["b", "c"]}, "background_weights": np.arange(30) % 4}
    fast = bs.FastSHAP(Classifier(), frame[:30], hidden=[32], **options)
    fast.fit(frame[:360], budget=120_000).save(tmp_path / "fast")
    result = bs.FastSHAP.load(tmp_path / "fast", Classifier()).explain(frame[360:].iloc[:, ::-1])
    exact = bs.explain(Classifier(), frame[360:], frame[:30], method="exact", **options)
    assert (result.feature_names, result.output_names) == (exact.feature_names, ["no", "yes"])
    assert error(result.values, exact.values) < 0.1
    with pytest.warns(UserWarning, match="unseen values in 'b'"):
        fast.explain(frame[:1].assign(b=np.nan))


def test_too_few_steps_warn():
    with pytest.warns(UserWarning, match="still improving after max_steps=30"):
        trained(max_steps=30)


def test_bad_input_fails_before_any_model_call():
    fast = bs.FastSHAP(pytest.fail, BACKGROUND)
    with pytest.raises(ValueError, match="not trained yet"):
        fast.explain(NEW)
    with pytest.raises(ValueError, match="at least 100 rows"):
        fast.fit(TRAIN[:99])
    with pytest.raises(ValueError, match="the least that works is budget=64210"):
        fast.fit(TRAIN, budget=1000)
    with pytest.raises(ValueError, match="hidden"):
        bs.FastSHAP(model, BACKGROUND, hidden=64)


def test_a_random_models_network_is_not_trustworthy():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(120, 3))
    fast = bs.FastSHAP(lambda x: x.sum(axis=1) + rng.normal(size=len(x)), rows[:10], hidden=[16])
    with pytest.warns(UserWarning, match="noisy=True|still improving"):
        fast.fit(rows, budget=40_000, max_steps=1)
    assert not fast.explain(rows[:1]).diagnose().trustworthy
