"""Each round has new pairs and repeats, whichever take more off the variance."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeshap._core.answers import Outlook
from bayeshap._core.evidence import Pairs
from bayeshap._core.posterior import NOISE, Posterior
from bayeshap._core.query import Step
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.base import MOST_HELD, Estimator
from bayeshap._estimators.coalitions.estimator import unseen_pairs
from bayeshap._estimators.coalitions.regression import has_regression
from bayeshap._estimators.coalitions.sampler import least_pairs, next_count, propose_pairs
from bayeshap._estimators.coalitions.sparse import sampler as singly
from bayeshap._estimators.coalitions.sparse.fit import paired_view
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._estimators.noisy.fit import Noise, denoised, shapley_weights, with_noisy_ends

FIRST_REPEATS = 2  # pairs: the ends, and one other
FEWEST_SINGLY = 8  # players
TRUSTED_REPEATS = 4  # pairs, with fewer of which the noise is too little known for a verdict


class NoisyEstimator(Estimator[Pairs]):
    whole = True

    @cached_property
    def known_sd(self) -> float | None:
        """The user's standard deviation of one evaluation, as that of a mean over the rows."""
        engine, game = self._engine, self.game
        if not isinstance(engine, Conjugate) or engine.noise is None:
            return None
        squares = 1 / game.n_rows if game.weights is None else game.weights @ game.weights
        return float(engine.noise * np.sqrt(squares))

    @cached_property
    def engine(self) -> Engine:
        engine = self._engine._for_players(self.game.players, self.n_features)
        return replace(engine, noise=None) if isinstance(engine, Conjugate) else engine

    @property
    def takes_singles(self) -> bool:
        """With few players, single coalitions would soon be all there are, and look exact."""
        plain = self.pair_price == 2 and self.game.n_players >= FEWEST_SINGLY
        return plain and self.known_sd is None and self.engine._takes_singles

    @property
    def least(self) -> int:
        return 0 if self.takes_singles else self._least_with_repeats

    @property
    def _least_with_repeats(self) -> int:
        return (least_pairs(self.game.n_players) + FIRST_REPEATS) * self.pair_price

    @classmethod
    def outlook(cls, evidence: Pairs, posterior: Posterior) -> Outlook:
        """Noise averages out as 1 / sqrt(evaluations), and interactions are learnt faster."""
        noise = posterior.sources.get(NOISE, 0.0) / (sum(posterior.sources.values()) or 1.0)
        return Outlook() if noise > 1e-3 else Outlook(power=1.1, log_sd=0.25, gains_dof=False)

    def start(self) -> Pairs:
        return Pairs.none(self.game.n_players, *self.game.ends)

    def base(self, evidence: Pairs) -> Floats:
        return Repeated.of(evidence).averaged.empty

    def propose(
        self, evidence: Pairs, posterior: Posterior | None, allowance: int, rng: np.random.Generator
    ) -> Step[Pairs] | None:
        if self.takes_singles and posterior is None and allowance < self._least_with_repeats:
            evidence = singly.opened(evidence)
        if singly.lacks_pairs(evidence, wanted := least_pairs(evidence.n_players)):
            return singly.step(self, evidence, posterior, allowance, rng, wanted)
        known, affordable = Repeated.of(evidence), allowance // self.pair_price
        posterior = paired_view(posterior)
        if affordable < 1:
            return None
        count = self._count(known, affordable)
        repeated = self._repeats(known, posterior, count, rng)
        n_new = count - len(repeated)
        if 0 < n_new == known.unseen:
            new = unseen_pairs(known)
        else:
            new = propose_pairs(known.averaged, posterior, n_new, rng, self.settings.sampler)
        members = np.concatenate([new, np.concatenate([known.members, new])[repeated]])

        def extended(values: Floats) -> Pairs:
            inside, outside = np.split(values, 2)
            again = np.stack([inside[n_new:], outside[n_new:]], axis=1)
            more = known.extended(new, inside[:n_new], outside[:n_new])
            return more.with_repeats(repeated, again)

        return self.game.ask_mean(np.concatenate([members, ~members])).then(extended)

    def fit(self, evidence: Pairs, previous: Posterior | None, seed: int) -> Posterior:
        known = Repeated.of(evidence)
        observed = self.engine._fit_pairs(known.averaged, previous, seed)
        if known.unpaired is not None and not (len(known.repeated) and has_regression(known)):
            posterior = replace(with_noisy_ends(observed, known), exact=False, trusted=False)
            return self.with_cautions(posterior, previous)
        posterior = denoised(observed, known, Noise.of(known, self.known_sd))
        enough = self.known_sd is not None or len(known.repeated) >= TRUSTED_REPEATS
        posterior = replace(posterior, exact=False, trusted=posterior.trusted and enough)
        return self.with_cautions(posterior, previous)

    def _count(self, known: Repeated, affordable: int) -> int:
        """The pairs of the next round, repeats included."""
        done = int(known.counts.sum()) - 1
        if not done:
            count = next_count(known, self.testing) + FIRST_REPEATS
        else:
            count = max(6, done // 4) if self.testing else done
        count = max(count, self.round_size // self.pair_price)
        if 4 * affordable < 5 * count:  # a sliver of a round is not worth its fit
            count = affordable
        return min(
            count, max(MOST_HELD // self.pair_price, self._least_with_repeats // self.pair_price)
        )

    def _repeats(
        self, known: Repeated, posterior: Posterior | None, count: int, rng: np.random.Generator
    ) -> Ints:
        """The pairs to evaluate again, among `count` in all. They may be this round's new ones."""
        fewest = max(count - known.unseen, 0)
        if posterior is None or not len(known.repeated):
            wanted = min(max(fewest, FIRST_REPEATS), count)
            others = rng.permutation(len(known) + count - wanted) + 1
            return np.resize(np.append(0, others), wanted)
        # One at random in each round, since noise may show in some coalitions alone.
        checks = rng.integers(len(known) + 1, size=1)
        noise = Noise.of(known, self.known_sd).variance.sum(axis=1)
        stakes = (shapley_weights(known) ** 2).sum(axis=1) * (noise if noise.any() else 1)
        pairs, gains = _greatest_gains(stakes, known.counts, count - 1)
        # A new pair takes off about its share of the variance that is not the noise's.
        rest = sum(part for name, part in posterior.sources.items() if name != NOISE)
        rival = rest / max(min(len(known) + count / 2, known.unseen), 1)
        worthwhile = int(np.count_nonzero(gains > rival)) if noise.any() else 0
        if not posterior.trusted:  # a verdict waits for more distinct pairs
            worthwhile = min(worthwhile, count // 3)
        return np.append(checks, pairs[: max(worthwhile, fewest - 1)])


def _greatest_gains(stakes: Floats, counts: Ints, most: int) -> tuple[Ints, Floats]:
    """The `most` best repeats, by Neyman's allocation: after r evaluations of a pair, one more
    takes stake / (r (r + 1)) off the variance."""
    roots = np.sqrt(stakes)
    shares = np.ceil(roots / roots.sum() * (counts.sum() + most)).astype(int)
    turns = np.clip(shares + 1 - counts, 0, most)
    pairs = np.repeat(np.arange(len(counts)), turns)
    before = counts[pairs] + np.arange(len(pairs)) - np.repeat(turns.cumsum() - turns, turns)
    gains = stakes[pairs] / (before * (before + 1.0))
    best = np.argsort(-gains, kind="stable")[:most]
    return pairs[best], gains[best]
