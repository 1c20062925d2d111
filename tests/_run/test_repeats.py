"""A random model is never called exact, and never has zero width."""

import numpy as np
import pytest

import bayeshap as bs

TABLE = np.random.default_rng(0).normal(size=(200, 3))


@pytest.mark.filterwarnings("ignore:The model gave two")
def test_a_judge_who_seldom_changes_a_rating_is_found_out():
    rng = np.random.default_rng(0)

    def rating(s):
        return 2.0 + s[:, 0] + s[:, 1] * s[:, 2] - 2 * (rng.random(len(s)) < 0.03)

    # A run escapes only if none of its 512 answers falls the rare way: 0.97^512 = 2e-7.
    for seed in range(10):
        result = bs.explain_game(rating, 9, method="exact", seed=seed)
        assert result.stop_reason != "exact"
        assert result.std.min() > 0


def test_a_vote_is_exact_for_four_more_evaluations():
    vote = bs.explain_game(lambda s: s @ [3, 2, 2, 1, 1, 1] > 5, 6)
    smooth = bs.explain_game(lambda s: np.sin(s @ np.sqrt([2, 3, 5, 7, 11, 13])), 6)
    assert vote.stop_reason == "exact"
    assert vote.n_evaluations == smooth.n_evaluations + 4


def test_the_summary_says_where_there_was_no_room_for_a_test(tmp_path):
    tight, roomy = (bs.explain_game(lambda s: s.sum(1) ** 2, 4, budget=b) for b in (16, 20))
    tight.save(tmp_path / "answer", evidence=False)
    assert "no room to test" in " ".join(str(bs.load(tmp_path / "answer")).split())
    assert "no room to test" not in " ".join(str(roomy).split())


@pytest.mark.parametrize("answer", [0.0, 7.0])
@pytest.mark.parametrize("method", ["bayes", "kernel", "permutation", "owen"])
def test_answers_that_were_all_equal_keep_a_width_that_falls(method, answer):
    def constant(batch):
        return np.full(len(batch), answer)

    options = {"noisy": True, "method": method}
    few, many = (bs.explain_game(constant, 5, budget=b, **options) for b in (300, 1200))
    assert 0 < many.std.min() <= many.std.max() < few.std.min()
    assert bs.explain(constant, TABLE[0], TABLE, budget=1500, **options).std.min() > 0
