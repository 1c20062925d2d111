"""A small network that approximates a model, fitted to its gradients and its values.

    f(z) = sum_j o_j link_j(u_j),   u = sqrt(1 + h^2) V + z A + z^2 Q,   h = z W

The first link is the identity and the others are sigmoid. Inputs end in a column of ones. It is
written out in numpy so that gradients from any library can be used without JAX.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

HIDDEN, HEADS = 64, 6
CURVED = (np.arange(HEADS) > 0).astype(np.float32)
CENTRE = 1.25  # about the mean of sqrt(1 + h^2)
SLOPE_BATCH, VALUE_BATCH, VALUE_WEIGHT = 128, 64, 0.3
RATE, SQUARES_RATE, HIDDEN_RATE, DECAY = 0.02, 0.006, 0.1, 0.002


@dataclass(frozen=True)
class Examples:
    """All of about unit size."""

    points: Singles  # (m, inputs)
    slopes: Singles  # (m, inputs) the gradient at each point
    known: Singles  # (m, inputs) 1 where that slope means something, else 0
    cells: Singles  # (n, inputs)
    values: Singles  # (n,) the value at each of `cells`

    def batch(self, rng: np.random.Generator) -> Examples:
        i = rng.integers(len(self.points), size=SLOPE_BATCH)
        j = rng.integers(len(self.cells), size=VALUE_BATCH)
        return Examples(
            self.points[i], self.slopes[i], self.known[i], self.cells[j], self.values[j]
        )


@dataclass(frozen=True)
class Network:
    """Views of one flat array of weights."""

    W: Singles  # (inputs, hidden)
    V: Singles  # (hidden, heads)
    A: Singles  # (inputs, heads)
    Q: Singles  # (inputs, heads)
    o: Singles  # (heads,)

    @staticmethod
    def size(inputs: int) -> int:
        return inputs * (HIDDEN + 2 * HEADS) + (HIDDEN + 1) * HEADS

    @classmethod
    def of(cls, flat: Singles, inputs: int) -> Self:
        rest = flat[inputs * HIDDEN :].reshape(-1, HEADS)
        V, A, Q, o = np.split(rest, np.cumsum([HIDDEN, inputs, inputs]))
        return cls(flat[: inputs * HIDDEN].reshape(inputs, HIDDEN), V, A, Q, o[0])

    def layers(self, z: Singles) -> tuple[Singles, Singles, Singles]:
        h = z @ self.W
        s = h * h
        s += 1
        np.sqrt(s, out=s)
        return h, s, s @ self.V - CENTRE * self.V.sum(axis=0) + z @ self.A + (z * z) @ self.Q

    def __call__(self, z: Singles) -> Singles:
        u = self.layers(z)[2]
        values: Singles = (u / np.sqrt(1 + CURVED * u * u)) @ self.o
        return values


def derivative(net: Network, batch: Examples, out: Network) -> None:
    """Fill `out` with the derivative, in the weights, of half the mean squared errors."""
    z, m = np.concatenate([batch.points, batch.cells]), len(batch.points)
    h, s, u = net.layers(z)
    a = h / s
    flat = 1 / np.sqrt(1 + CURVED * u * u)
    link, rise = u * flat, flat * flat * flat
    q = rise * net.o  # df / du
    r = q[:m] @ net.V.T
    ar, zm = a[:m] * r, z[:m]
    slopes = ar @ net.W.T + q[:m] @ net.A.T + 2 * zm * (q[:m] @ net.Q.T)
    errors = (slopes - batch.slopes) * batch.known / m
    residuals = (link[m:] @ net.o - batch.values) * (VALUE_WEIGHT / len(batch.values))

    back, twice = errors @ net.W, 2 * errors * zm
    dr = back * a[:m]
    dq = dr @ net.V + errors @ net.A + twice @ net.Q
    du = np.concatenate(
        [-3 * CURVED * dq * q[:m] * link[:m] * flat[:m], residuals[:, None] * q[m:]]
    )
    dh = du @ net.V.T * a
    dh[:m] += back * r / (s[:m] * s[:m] * s[:m])
    out.W[:] = z.T @ dh + errors.T @ ar
    out.V[:] = s.T @ du - CENTRE * du.sum(axis=0) + dr.T @ q[:m]
    out.A[:] = z.T @ du + errors.T @ q[:m]
    out.Q[:] = (z * z).T @ du + twice.T @ q[:m]
    out.o[:] = (dq * rise[:m]).sum(axis=0) + residuals @ link[m:]


def train(examples: Examples, steps: int, rng: np.random.Generator) -> Singles:
    """A network's flat weights. Adam moves them, but W takes orthogonalised momentum steps."""
    inputs = examples.points.shape[1]
    flats = np.zeros((5, Network.size(inputs)), np.float32)
    weights, change, momentum, power, rates = flats
    net, slope, speed, _, rate = (Network.of(flat, inputs) for flat in flats)
    net.W[:] = rng.normal(0, 0.7 / np.sqrt(inputs), net.W.shape)
    net.W[-1] = rng.normal(0, 0.5, HIDDEN)
    net.V[:] = rng.normal(0, 0.5 / np.sqrt(HIDDEN), net.V.shape)
    net.o[:] = 0.5
    rates[:], rate.W[:], rate.Q[:] = RATE, 0, SQUARES_RATE
    for step in range(steps):
        derivative(net, examples.batch(rng), slope)
        momentum += 0.1 * (change - momentum)
        power += max(0.01, 1 / (step + 1)) * (change * change - power)
        pace = min(1, 1.5 * (1 - step / steps))
        weights -= pace * (rates * momentum / (np.sqrt(power) + 1e-8) + DECAY * weights)
        net.W[:] -= HIDDEN_RATE * pace * _orthogonalised(0.9 * speed.W + 0.1 * slope.W)
    trained: Singles = weights.copy()
    return trained


def _orthogonalised(matrix: Singles) -> Singles:
    """With singular values near 1, by the Newton-Schulz steps of Keller Jordan's Muon."""
    tall = len(matrix) > matrix.shape[1]
    matrix = (matrix.T if tall else matrix) / (float(np.linalg.norm(matrix)) + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.T if tall else matrix
