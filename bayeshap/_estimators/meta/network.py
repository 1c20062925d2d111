"""MetaSHAP's two networks. `xp` is numpy, or jax.numpy in training.

Every layer acts on each player, or each pair, alike, and they meet only in sums. So the networks
take any number of either, in any order.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Array = Any
Weights = Mapping[str, Array]  # layer -> (inputs + 1, outputs), the last row being the bias

# The middle and the reach of the prior's first nine numbers, in the order of `Hyperparameters`.
_MIDDLE = np.array([0.4, 1.0, 0.7, -3, 0, -4, -4.5, 0, 0])
_REACH = np.array([2.5, 2, 1.5, 8, 10, 10, 10, 8, 8])
_OWN_REACH = 4.0
_STRETCH_REACH = 6.0
_LEAST_STRETCH = 0.7


class Features(NamedTuple):
    """What a network is shown of one output of one game."""

    players: Array  # (d, features)
    pairs: Array  # (n, features)
    game: Array  # (features,)
    sides: Array  # (n, d) +1 in the smaller member of a pair, -1 in the larger; centred
    # Each one's share in a mean. Training pads games to a few shapes, and gives the padding 0.
    player_shares: Array  # (d,)
    pair_shares: Array  # (n,)


@cache
def shipped() -> Weights:
    path = files(__package__) / "weights.npz"
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        return {name: stored[name].astype(float) for name in stored}


def prior(weights: Weights, seen: Features, xp: ModuleType = np) -> tuple[Array, Array]:
    """(9,) the prior's numbers for the game, and (2, d) each player's own log rates."""
    game, players = _encode(weights, "prior", seen, xp)
    game = _layer(weights["prior.summary"], [seen.player_shares @ players, game], seen.game, xp)
    numbers = _MIDDLE + _REACH * xp.tanh(_dense(weights["prior.numbers"], game) / 3)
    return numbers, _bounded(_dense(weights["prior.own"], players), _OWN_REACH, xp).T


def stretch(weights: Weights, seen: Features, xp: ModuleType = np) -> Array:
    """(d,) the factor on each value's spread.

    It can narrow an interval only a little, since on games unlike its own the network may be
    wrongly sure.
    """
    players = _encode(weights, "stretch", seen, xp)[1]
    wish = _bounded(_dense(weights["stretch.own"], players)[:, 0], _STRETCH_REACH, xp)
    return _LEAST_STRETCH + (1 - _LEAST_STRETCH) * xp.exp(wish)


def _encode(weights: Weights, name: str, seen: Features, xp: ModuleType) -> tuple[Array, Array]:
    def layer(part: str, own: list[Array], shared: Array) -> Array:
        return _layer(weights[f"{name}.{part}"], own, shared, xp)

    pairs = layer("pairs", [seen.pairs], seen.game)
    heard = xp.tanh((seen.sides.T * seen.pair_shares) @ pairs * 4)
    players = layer("players", [seen.players, heard], seen.game)
    game = layer("game", [seen.player_shares @ players, seen.pair_shares @ pairs], seen.game)
    return game, layer("again", [players, seen.players], game)


def _layer(matrix: Array, own: list[Array], shared: Array, xp: ModuleType) -> Array:
    """A smooth ramp of each row's `own` inputs and of those that all rows share."""
    joined = xp.concatenate(own, axis=-1)
    width = joined.shape[-1]
    x = joined @ matrix[:width] + _dense(matrix[width:], shared)
    return (x + xp.sqrt(x * x + 1) - 1) / 2


def _dense(matrix: Array, x: Array) -> Array:
    return x @ matrix[:-1] + matrix[-1]


def _bounded(x: Array, reach: float, xp: ModuleType) -> Array:
    return reach * xp.tanh(x / reach)
