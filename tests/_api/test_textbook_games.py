import numpy as np
import pytest
from scipy.stats import t

import bayeshap as bs


def vote(weights, quota):
    return lambda s: s @ np.array(weights) >= quota


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (lambda s: s[:, :2].any(axis=1) & s[:, 2], [1 / 6, 1 / 6, 2 / 3]),
        (vote([4, 4, 4, 2, 2, 1], 12), [7 / 30] * 3 + [3 / 20] * 2 + [0]),
        (vote([7] * 5 + [1] * 10, 39), [421 / 2145] * 5 + [4 / 2145] * 10),
    ],
    ids=["gloves", "eec", "security council"],
)
def test_exact_values(game, expected):
    result = bs.explain_game(game, len(expected), budget=2 ** len(expected))
    assert (result.stop_reason, result.n_evaluations) == ("exact", 2 ** len(expected))
    for found in (result.values, *result.interval()):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.slow
def test_airport_game_of_100_players():
    holders = np.array([8, 12, 6, 14, 8, 9, 13, 10, 10, 10])
    costs = np.repeat(np.arange(1, 11), holders)
    # Each further unit of runway is shared equally by those who need it.
    expected = np.repeat(np.cumsum(1 / holders[::-1].cumsum()[::-1]), holders)
    assert expected[[0, -1]] == pytest.approx([0.01, 0.289370], abs=1e-6)
    result = bs.explain_game(lambda s: (s * costs).max(axis=1), 100, budget=1000)
    assert (abs(result.values - expected) < t.isf(1e-3 / 200, 10) * result.std).all()
