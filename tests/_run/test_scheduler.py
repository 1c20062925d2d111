"""One model and an ensemble go through the same scheduler, and a time limit holds for any rows."""

import time

import numpy as np
import pytest
from run_cases import TRAIN, Counted, assert_same, game, score
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LOOSE, TIGHT = bs.Width(relative=0.6), bs.Width(relative=0.3)


def one():
    return Counted(game)


def two():
    return bs.Ensemble(Counted(lambda s, c=c: c * game(s)) for c in (1, 1.001))


def asked(model):
    return sum(each.inputs for each in model) if isinstance(model, bs.Ensemble) else model.inputs


either = pytest.mark.parametrize(("make", "count"), [(one, 1), (two, 2)], ids=["one", "ensemble"])


@either
@pytest.mark.parametrize(
    ("first", "then", "budget", "rule", "reason"),
    [
        ({"budget": 10**5, "until": LOOSE}, {"until": TIGHT}, 10**5, TIGHT, "met"),
        ({"budget": 60}, {"until": TIGHT}, None, TIGHT, "met"),
        ({"budget": 60}, {"budget": 120}, 120, None, "budget"),
        ({"until": LOOSE}, {"budget": 200}, 200, None, "budget"),
        ({"budget": 60}, {"budget": 2**10}, 2**10, None, "exact"),
        ({"budget": 60}, {}, 60, None, "budget"),
        ({"budget": 150}, {"order": 2}, 150, None, "budget"),
        ({"budget": 60}, {"noisy": True, "budget": 160}, 160, None, "budget"),
    ],
)
def test_the_same_refine_calls_do_the_same(make, count, first, then, budget, rule, reason):
    def for_all(options):
        return {
            name: value * count if name == "budget" else value for name, value in options.items()
        }

    model = make()
    result = bs.explain_game(model, 10, **for_all(first))
    result = result.refine(model, **for_all(then))
    assert (result.settings["until"], result.stop_reason) == (rule, reason)
    assert result.settings["budget"] == (budget and budget * count)
    assert result.n_evaluations <= (budget or np.inf) * count
    assert abs(asked(model) - result.n_evaluations) <= 16 * count  # the checks of the model


@either
def test_a_budget_alone_goes_towards_a_rule_that_was_not_met(make, count):
    with pytest.warns(UserWarning, match="budget ran out"):
        short = bs.explain_game(make(), 10, budget=40 * count, until=bs.Width(relative=0.1))
    assert short.refine(make(), budget=900 * count).stop_reason == "met"
    with pytest.raises(ValueError, match="already spent"):
        short.refine(make(), budget=30 * count)


@either
def test_interactions_by_refine_stop_by_the_rule_of_a_fresh_call(make, count):
    refined = bs.explain_game(make(), 5).refine(make(), order=2)
    assert refined.settings["until"] == bs.explain_game(make(), 5, order=2).settings["until"]


@either
def test_a_finished_result_asks_nothing_and_keeps_its_digest(make, count):
    result, model = bs.explain_game(make(), 10, until=LOOSE), make()
    again = result.refine(model)
    assert_same(again, result)
    assert (again.settings, asked(model)) == (result.settings, 0)
    assert result.refine(model, until=TIGHT).settings["model"] == result.settings["model"]


@either
def test_the_other_kind_of_model_is_refused(make, count):
    with pytest.raises(ValueError, match=r"Pass (that model|the same Ensemble)"):
        bs.explain_game(make(), 3).refine(two() if count == 1 else one(), budget=100)


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the test moves."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def slowly(model, clock):
    def timed(batch):
        clock[0] += len(batch) / 1000
        return model(batch)

    return timed


@pytest.mark.parametrize("kind", ["one", "ensemble", "refits"])
def test_a_time_limit_gives_values_where_predicting_the_rows_would_use_it_up(kind, clock, tmp_path):
    rows, start = np.tile(TRAIN, (250, 1)), clock[0]
    model = slowly(score, clock)
    others = bs.Ensemble(slowly(lambda x, c=c: score(c * x), clock) for c in (0.9, 1.1))
    given = others if kind == "ensemble" else model
    refits = {"refits": others} if kind == "refits" else {}
    with pytest.warns(UserWarning, match="time ran out before a first estimate|refits were cut"):
        result = bs.explain(given, rows, TRAIN[:8], budget=400, seconds=3, **refits)
    assert clock[0] - start < 3.1
    reached = np.isfinite((result.refits or result).values).all(axis=1)
    assert reached[:8].all()
    assert np.isnan(result.predictions[-1])
    assert "time limit" in str(result)
    result[[0, -2, -1]].save(tmp_path / "file")
    rest = bs.load(tmp_path / "file").refine(given, **refits)
    assert np.isfinite((rest.refits or rest).values).all()
    np.testing.assert_allclose(rest.values.sum(axis=1), rest.predictions - rest.base_values)
    with pytest.raises(ValueError, match="not the model"):
        result[-2:].refine(bs.Ensemble(others[::-1]) if kind == "ensemble" else others[0])


@pytest.mark.parametrize("link", ["logit", None], ids=["exact", "compiled"])
def test_rows_taken_on_in_parts_get_the_same_values(link):
    model = LogisticRegression().fit(TRAIN, TRAIN[:, 0] > TRAIN[:, 1])
    options = {"output": True, "link": link, "budget": 600}
    whole = bs.explain(model, TRAIN[:6], TRAIN[:2], **options)
    parts = bs.explain(model, TRAIN[:6], TRAIN[:2], seconds=1e6, **options)
    np.testing.assert_allclose(parts.values, whole.values, atol=1e-9)
    assert parts.stop_reason.tolist() == whole.stop_reason.tolist()


def test_exact_rows_that_time_left_out_need_the_same_model():
    rows, model = np.tile(TRAIN, (5, 1)), LinearRegression().fit(TRAIN, score(TRAIN))
    with pytest.warns(UserWarning, match="before a first estimate for 160 of 200"):
        cut = bs.explain(model, rows, TRAIN, seconds=1e-9)
    np.testing.assert_allclose(cut.refine(model).values, bs.explain(model, rows, TRAIN).values)
    for part in (cut, cut[-3:]):
        with pytest.raises(ValueError, match="not the model"):
            part.refine(LinearRegression().fit(TRAIN, TRAIN[:, 0]))


def test_a_rule_out_of_reach_is_still_named_in_a_file_without_evidence(tmp_path):
    members = bs.Ensemble(lambda s, c=c: c * s.sum(axis=1) for c in (1, 2))
    with pytest.warns(UserWarning, match="members differ by too much"):
        result = bs.explain_game(members, 3, until=TIGHT)
    result.save(tmp_path / "file", evidence=False)
    assert "out of reach" in str(bs.load(tmp_path / "file"))
