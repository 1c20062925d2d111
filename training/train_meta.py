"""Train MetaSHAP's networks on synthetic games, and write the weights that the package ships.

    python -m training.train_meta

The prior's network is trained through the closed-form posterior. With that fixed, the intervals'
network is trained on fresh runs, and a last set of runs fixes their overall width. The same steps
with the networks taken out give the best constants, which `benchmarks/meta.py` compares with.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import jax
import numpy as np
import optax
from scipy.special import stdtrit

from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import Posterior
from bayeshap._estimators.coalitions.models import recall
from bayeshap._estimators.coalitions.outputs import Outputs
from bayeshap._estimators.coalitions.sampler import least_pairs, next_count, propose_pairs
from bayeshap._estimators.coalitions.unseen import draw_evenly
from bayeshap._estimators.meta import features, network
from bayeshap._estimators.meta.fit import Rescaled, fit_meta, predicted_hyperparameters
from cases import synthetic
from cases.synthetic import extended, initial
from training.differentiable import PriorCase, StretchCase, padded, prior_loss, stretch_loss

HERE = Path(__file__).parent
SHIPPED = HERE.parent / "bayeshap/_estimators/meta/weights.npz"
SHAPES = {
    (64, 16): 24,
    (136, 32): 8,
    (256, 64): 3,
    (1024, 64): 1,
}  # (pairs, players) -> cases in a batch
COVERAGE = 0.96  # of 95% intervals on synthetic games: real ones differ, so there is a margin
Weights = dict[str, np.ndarray]


def first_weights(rng: np.random.Generator) -> Weights:
    """Random hidden layers, and last layers of zeros."""
    signs, values = np.sign(rng.normal(size=(12, 5))), rng.normal(size=(2, 12))
    weights = _layers("prior", features.before(signs, values)[0], 12, 32, rng)
    size = len(weights["prior.game"]) - 1 - 12 + 32
    weights["prior.summary"] = rng.normal(size=(size + 1, 32)) / size**0.5
    weights |= {"prior.numbers": np.zeros((33, 9)), "prior.own": np.zeros((33, 2))}
    hyper = predicted_hyperparameters(signs, values[..., None], weights)
    (part,) = Rescaled(signs, values[..., None], hyper, weights).parts
    weights |= _layers("stretch", features.after(values, part, 0), 6, 12, rng)
    return weights | {"stretch.own": np.zeros((13, 1))}


def _layers(
    name: str, seen: network.Features, narrow: int, wide: int, rng: np.random.Generator
) -> Weights:
    players, pairs, game = (each.shape[-1] for each in seen[:3])
    shapes = {
        "pairs": (pairs + game, narrow),
        "players": (players + narrow + game, wide),
        "game": (wide + narrow + game, wide),
        "again": (wide + players + wide, wide),
    }
    return {f"{name}.{k}": rng.normal(size=(m + 1, w)) / m**0.5 for k, (m, w) in shapes.items()}


def draw_task(rng: np.random.Generator) -> tuple[synthetic.Game, int]:
    """A game, and how many pairs to spend on it."""
    low, high = [(5, 8), (8, 15), (15, 33), (33, 65)][rng.choice(4, p=[0.05, 0.6, 0.24, 0.11])]
    d = int(rng.integers(low, high))
    n = max(d * np.exp(rng.normal(1.45, 0.7)), least_pairs(d))
    return synthetic.draw(d, rng), int(min(n, 255, 0.9 * 2 ** (d - 1)))


def rounds(
    game: synthetic.Game, n: int, weights: Weights, sampler: str, rng: np.random.Generator
) -> Iterator[tuple[Pairs, Posterior]]:
    """Each round of a run, as the coalition estimator would make it."""
    evidence, posterior = initial(game), None
    while (left := n - len(evidence)) > 0:
        count = next_count(evidence, testing=False)
        count = max(count, len(evidence) // 2)
        count = left if 4 * left < 5 * count else count
        evidence = extended(evidence, game, propose_pairs(evidence, posterior, count, rng, sampler))
        posterior = fit_meta(evidence, weights)
        yield evidence, posterior


def prior_cases(games: int, weights: Weights, rng: np.random.Generator) -> Iterator[PriorCase]:
    """Most games get pairs at random, which is quick. The rest get the active sampler's."""
    for number in range(games):
        game, n = draw_task(rng)
        if number % 8:
            empty = initial(game)
            samples = [extended(empty, game, draw_evenly(empty.coalitions, n, rng))]
        else:
            samples = [each for each, _ in rounds(game, n, weights, "active", rng)][-2:]
        for outputs in map(Outputs.of, samples):
            if np.abs(outputs.odd).max() > 0:
                exact = game.shapley / outputs.units[0]
                yield PriorCase.of(outputs.signs, outputs.values[..., 0], exact)


def stretch_cases(games: int, weights: Weights, rng: np.random.Generator) -> Iterator[StretchCase]:
    """`weights` stretch nothing yet, so what a posterior has beyond its own scale is the floor."""
    for number in range(games):
        game, n = draw_task(rng)
        # Intervals must also hold on awkward games, and far past the prior's budgets.
        d = len(game.shapley)
        if rng.random() < 0.1:
            game = synthetic.awkward(d, rng)
        if rng.random() < 0.08:
            n = int(min(rng.integers(300, 1024), 0.9 * 2 ** (d - 1)))
        for evidence, fit in rounds(game, n, weights, "active" if number % 4 else "random", rng):
            outputs = Outputs.of(evidence)
            for model in recall(fit.state, outputs):
                surrogate = model.surrogate(outputs)
                own = surrogate.uncertainty[0][0].diagonal() * outputs.units**2 + 1e-300
                yield StretchCase(
                    features.after(outputs.values[..., 0], surrogate.parts[0], 0),
                    (fit.mean[:, 0] - game.shapley) / np.sqrt(own),
                    np.maximum(fit.spread[:, 0] ** 2 / own - 1, 0),
                    fit.dof[:, 0],
                )


@cache
def _gradient(loss: Callable) -> Callable:
    return jax.jit(jax.value_and_grad(lambda w, batch: jax.vmap(loss, (None, 0))(w, batch).mean()))


def trained(
    weights: Weights,
    name: str,
    cases: list,
    steps: int,
    rng: np.random.Generator,
    constant: bool = False,
) -> Weights:
    """The weights with network `name` trained or, if `constant`, only its last biases."""
    gradient = _gradient({"prior": prior_loss, "stretch": stretch_loss}[name])
    groups = {shape: [] for shape in SHAPES}
    for case in cases:
        shape = next(s for s in SHAPES if np.less_equal(case.seen.sides.shape, s).all())
        groups[shape].append(padded(case, *shape))
    groups = {shape: group for shape, group in groups.items() if group}
    stacks = {s: jax.tree.map(lambda *each: np.stack(each), *g) for s, g in groups.items()}
    ours = {key: matrix for key, matrix in weights.items() if key.startswith(name)}
    free = {key: np.full(matrix.shape, not constant) for key, matrix in ours.items()}
    for key in free.keys() & {f"{name}.own", f"{name}.numbers"}:
        free[key][-1] = True
    pace = optax.warmup_cosine_decay_schedule(0, 0.05 if constant else 0.005, steps // 20, steps)
    optimiser = optax.chain(
        optax.zero_nans(),
        optax.clip_by_global_norm(1),
        optax.adamw(pace, weight_decay=0 if constant else 0.1),
    )

    @jax.jit
    def update(ours: Weights, state: optax.OptState, slopes: list[Weights]) -> tuple:
        slope = jax.tree.map(lambda keep, *each: keep * sum(each) / len(each), free, *slopes)
        moves, state = optimiser.update(slope, state, ours)
        return optax.apply_updates(ours, moves), state

    def batch(shape: tuple[int, int], rows: np.ndarray) -> tuple[float, Weights]:
        return gradient(ours, jax.tree.map(lambda each: each[rows], stacks[shape]))

    # The first batches of each shape are kept out of training, to show any overfitting.
    kept = {shape: len(groups[shape]) // 10 // SHAPES[shape] * SHAPES[shape] for shape in groups}
    state = optimiser.init(ours)
    for step in range(1, steps + 1):
        rows = {s: rng.integers(kept[s], len(groups[s]), SHAPES[s]) for s in groups}
        ours, state = update(ours, state, [batch(s, rows[s])[1] for s in groups])
        if step % max(steps // 4, 1) == 0:
            losses = [
                np.mean([batch(s, at + np.arange(size))[0] for at in range(0, kept[s], size)])
                for s, size in SHAPES.items()
                if kept.get(s)
            ]
            log(f"{name}, step {step}: held-out loss by shape {np.round(losses, 3)}")
    return weights | {key: np.array(matrix) for key, matrix in ours.items()}


def widened(weights: Weights, cases: list[StretchCase]) -> Weights:
    """The weights with the one shift of all widths that gives `COVERAGE` on these cases."""
    low, high = -3.0, 3.0
    for _ in range(10):
        shifted = weights | {"stretch.own": weights["stretch.own"].copy()}
        shifted["stretch.own"][-1] += (middle := (low + high) / 2)
        held = []
        for case in cases:
            variance = network.stretch(shifted, case.seen) ** 2 + case.floor
            held.append(np.mean(case.errors**2 <= stdtrit(case.dof[0], 0.975) ** 2 * variance))
        low, high = (middle, high) if np.mean(held) < COVERAGE else (low, middle)
    log(f"the last bias moved by {middle:.2f}")
    return shifted


def log(text: str) -> None:
    print(f"{time.process_time():5.0f} s  {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the games and steps")
    parser.add_argument("--out", type=Path, help="a folder to write to, in place of the project")
    parser.add_argument("--widths", action="store_true", help="only train the second network again")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    def rng(*stage: int) -> np.random.Generator:
        return np.random.default_rng([options.seed, *stage])

    def some(count: int) -> int:
        return max(int(count * options.effort), 20)

    def save(weights: Weights, path: Path) -> None:
        path = options.out / path.name if options.out else path
        np.savez(path, **{name: matrix.astype(np.float32) for name, matrix in weights.items()})
        log(f"wrote {path}")

    def with_widths(weights: Weights, games: int, steps: int, constant: bool) -> Weights:
        runs = list(stretch_cases(some(games), weights, rng(3)))
        fresh = list(stretch_cases(some(150), weights, rng(4)))
        log(f"{len(runs)} and {len(fresh)} cases for the intervals")
        return widened(trained(weights, "stretch", runs, some(steps), rng(5), constant), fresh)

    start = first_weights(rng(0))
    if options.widths:
        prior = {name: own for name, own in network.shipped().items() if name.startswith("prior")}
        save(with_widths(start | prior, 500, 1200, constant=False), SHIPPED)
        return
    cases = list(prior_cases(some(3000), start, rng(1)))
    log(f"{len(cases)} cases for the prior")
    for constant, steps, games, path in (
        (False, 2400, 500, SHIPPED),
        (True, 400, 60, HERE / "constants.npz"),
    ):
        weights = trained(start, "prior", cases, some(steps), rng(2), constant)
        save(with_widths(weights, games, steps // 2, constant), path)


if __name__ == "__main__":
    main()
