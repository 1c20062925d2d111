"""The evaluations that a study has been told of, and which of them its run has used."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeshap._core.algebra import pair_keys
from bayeshap._core.checks import warn
from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._run.fingerprint import precision

_FEWEST_RETOLD = 8  # lines in a row, for answers of few values to be known as told before


@dataclass(frozen=True)
class Told:
    """A noisy game's answer is used once. Any other serves as often as it is asked for."""

    coalitions: Bools  # (n, d) in the order of their telling
    values: Floats  # (n, k)
    noisy: bool
    lines: dict[bytes, tuple[int, ...]] = field(default_factory=dict)  # of each coalition
    used: Counter[bytes] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.coalitions)

    def extended(self, coalitions: Bools, values: Floats) -> Self:
        lines = dict(self.lines)
        for line, key in enumerate(map(bytes, coalitions), len(self)):
            lines[key] = (*lines.get(key, ()), line)
        every = np.concatenate([self.values, values]) if len(self) else values
        if not self.noisy:
            _require_agreement(every, [lines[bytes(one)][0] for one in coalitions], coalitions)
        coalitions = np.concatenate([self.coalitions, coalitions])
        return replace(self, coalitions=coalitions, values=every, lines=lines)

    def retold(self, coalitions: Bools, values: Floats, awaited: Bools) -> Bools:
        """(m,) which of these lines are earlier answers told again, and no new evaluations.

        A line that equals an earlier one may also be a repeat that was asked for and gave the same
        value. It is taken as that if `awaited` has room for every such line of the batch, unless
        the coalition's answers have varied continuously.
        """
        before, now = _lines(self.coalitions, self.values), _lines(coalitions, values)
        left, again = Counter(before), np.zeros(len(now), bool)
        for place, line in enumerate(now):
            again[place] = left[line] > 0
            left[line] -= 1
        keys = Counter(map(bytes, coalitions[again]))
        asked = keys <= Counter(map(bytes, awaited)) - Counter(map(bytes, coalitions[~again]))
        if not keys or not self.noisy:
            return again & (not asked)
        distinct = len(np.unique(self.values, axis=0))
        varied = distinct == len(self) and (self.values * 4 % 1).any()  # and no ratings or labels
        if varied or 2 * distinct > max(len(self.lines), 24):
            moved = (np.ptp(self.values[list(self.lines[key])], axis=0).any() for key in keys)
            continuous = distinct > 0.9 * len(self) and any(moved)
            return again & (continuous or not asked)
        if asked:
            return np.zeros(len(now), bool)
        # Answers of few values, such as 0 or 1, often agree by chance, and leaving out those that
        # do would bias their mean. Only a long stretch in the same order is no chance.
        for start in (place for place, line in enumerate(before) if line == now[0]):
            stretch = before[start : start + len(now)]
            if len(stretch) >= _FEWEST_RETOLD and stretch == now[: len(stretch)]:
                warn(
                    f"The first {len(stretch):,} lines were already told, with the same values in "
                    f"the same order, so they count once. If they are new evaluations, tell them "
                    f"in another order."
                )
                return np.arange(len(now)) < len(stretch)
        return np.zeros(len(now), bool)

    def spare(self, key: bytes) -> int:
        return len(self.lines.get(key, ())) - self.used[key]

    def missing(self, wanted: Bools) -> Bools:
        """Those of `wanted` that have no answer yet. One that is wanted twice needs two."""
        seen: Counter[bytes] = Counter()
        lacking = np.zeros(len(wanted), bool)
        for place, key in enumerate(map(bytes, wanted)):
            seen[key] += 1
            lacking[place] = seen[key] > self.spare(key)
        return wanted[lacking]

    def serve(self, coalitions: Bools) -> tuple[Self, Floats]:
        """The state once these are used, and their values."""
        used, lines = self.used.copy(), []
        for key in map(bytes, coalitions):
            lines.append(self.lines[key][used[key]])
            used[key] += self.noisy
        return replace(self, used=used), self.values[lines]

    def unused(self, evidence: Pairs) -> tuple[Bools, Bools]:
        """The coalitions that `evidence` lacks: those that complete a pair, and the others."""
        d, singles = evidence.n_players, set(map(bytes, evidence.singles[0]))
        complete = {*pair_keys(evidence.coalitions), *pair_keys(np.ones((1, d), bool))}
        paired, unpaired = list[int](), list[int]()
        firsts = [lines[0] for key, lines in self.lines.items() if self.spare(key)]
        for line, key in zip(firsts, pair_keys(self.coalitions[firsts]), strict=True):
            coalition = self.coalitions[line]
            if key not in complete and bytes(coalition) not in singles:
                other = bytes(~coalition)
                (paired if self.spare(other) or other in singles else unpaired).append(line)
        return self.coalitions[paired], self.coalitions[unpaired]

    def added_to(self, evidence: Pairs, singly: bool) -> tuple[Self, Pairs, int]:
        """The state, the evidence with all that it can use, and how many evaluations it gained.

        With `singly`, it can use coalitions without their complements.
        """
        members = np.concatenate(self.unused(evidence)[: 1 + singly])
        told, values = self.serve(members)
        if len(members):
            evidence = evidence.including(members, values)
        if not self.noisy:
            return told, evidence, len(members)
        known = Repeated.of(evidence)
        counts = [min(told.spare(bytes(one)), told.spare(bytes(~one))) for one in known.members]
        again = np.repeat(np.arange(len(counts)), counts)
        told, values = told.serve(np.concatenate([known.members[again], ~known.members[again]]))
        repeats = np.stack(np.split(values, 2), axis=1)
        return told, known.with_repeats(again, repeats), len(members) + 2 * len(again)


def _lines(coalitions: Bools, values: Floats) -> list[bytes]:
    return [bytes(one) + bytes(value) for one, value in zip(coalitions, values + 0.0, strict=True)]


def _require_agreement(values: Floats, firsts: list[int], coalitions: Bools) -> None:
    """The last answers against the first ones for their coalitions, but for rounding."""
    before, now = values[firsts], values[len(values) - len(firsts) :]
    rounding = precision(values) * np.abs(values).max() + 1e-4 * np.ptp(values)
    if (apart := np.abs(now - before) > rounding).any():
        line, output = np.argwhere(apart)[0]
        raise ValueError(
            f"Line {line} gives {now[line, output]:.6g} for the coalition "
            f"{coalitions[line].astype(int).tolist()}, which gave {before[line, output]:.6g} "
            f"before. The study is as it was. Correct the value or leave it out; if the model is "
            f"random, make a Study with noisy=True and tell it all the answers."
        )
