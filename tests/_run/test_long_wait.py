"""A call that will take over a minute says so once, early, with the ways that fit its model."""

import time
import warnings

import numpy as np
import pytest
from run_cases import TRAIN, Counted, game, on_texts, score
from sklearn.ensemble import GradientBoostingClassifier

import bayeshap as bs
from bayeshap._run import long_wait

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NOTICE = "This call will take"


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the test moves."""
    now = [time.time()]
    monkeypatch.setattr(long_wait, "LONG", 60.0)
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def slow(model, clock, each):
    def timed(batch):
        clock[0] += each * len(batch)
        return model(batch)

    return Counted(timed)


def test_it_comes_once_and_early_with_a_fair_forecast(clock):
    said, start = [], clock[0]
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *rest: said.append((clock[0], str(message)))
        bs.explain(slow(score, clock, 0.02), TRAIN[:20], TRAIN, budget=490)
    ((when, text),) = said
    assert when - start < 0.1 * (clock[0] - start)
    assert f"about {(clock[0] - start) / 60:.0f} minutes" in text
    assert "until=bs.Importance" in text
    assert "background" not in text


def test_one_slow_game_is_told_of_a_looser_rule(clock):
    with pytest.warns(UserWarning, match=rf"(?s){NOTICE}.*until=bs.TopK"):
        bs.explain_game(slow(game, clock, 1), 11, budget=200)


@pytest.mark.parametrize(("count", "each"), [(40, 0.5), (3, 20)], ids=["many short", "few long"])
def test_a_list_of_texts_is_told_once_of_the_whole(clock, count, each):
    start = clock[0]
    with pytest.warns(UserWarning, match=NOTICE) as caught:
        bs.explain_text(slow(on_texts, clock, each), ["a fine film"] * count, batch_size=8)
    (text,) = (str(one.message) for one in caught)
    assert 0.6 < float(text.split()[5]) * 60 / (clock[0] - start) < 1.2


@pytest.mark.parametrize(("each", "seconds"), [(0.03, None), (0.1, 1000)])
def test_a_shorter_call_and_a_time_limit_get_none(clock, each, seconds):
    start = clock[0]
    bs.explain(slow(score, clock, each), TRAIN[:4], TRAIN, budget=400, seconds=seconds)
    assert clock[0] - start > 40


def test_a_slow_start_gets_none(clock):
    def compiles_first(batch):
        clock[0] += 20 * (model.calls == 1)
        return score(batch)

    model = slow(compiles_first, clock, 0.005)
    bs.explain(model, TRAIN[:8], TRAIN, budget=400)
    assert model.inputs > 2000


def test_boosted_probabilities_are_told_of_the_exact_ways(clock, monkeypatch):
    model = GradientBoostingClassifier(n_estimators=5).fit(TRAIN, score(TRAIN) > 0)
    monkeypatch.setattr(long_wait.Pace, "seconds_left", lambda *_: 600.0)
    with pytest.warns(UserWarning, match=NOTICE) as sampled:
        bs.explain(model, TRAIN[0], TRAIN, output=True, budget=400)
    with pytest.warns(UserWarning, match=NOTICE) as exact:
        assert bs.explain(model, TRAIN[0], TRAIN, output=True, link="logit").stop_reason == "exact"
    for caught, has_scale in ((sampled, True), (exact, False)):
        (text,) = (str(each.message) for each in caught)
        assert ("with link='logit'" in text) == ("until=" in text) == has_scale
        assert "with no background" in text


def test_the_pace_is_the_better_of_two_intervals(clock):
    pace, left = long_wait.Pace(), []
    for done, seconds in enumerate([30, 1, 1, 4, 4], 1):
        clock[0] += seconds
        left.append(pace.seconds_left(done, 105))
    np.testing.assert_allclose(left, [0, 103, 102, 101, 400])
