"""The evaluations that a study has been told of, and which of them its run has used."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Bools, Floats
from bayeshap._estimators.noisy.evidence import Repeated
from bayeshap._run.fingerprint import precision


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
        """What `evidence` lacks: one member of each complete pair, and the unpaired coalitions."""
        d = evidence.n_players
        held = np.concatenate([evidence.coalitions, np.ones((1, d), bool)])
        done = {*map(bytes, held), *map(bytes, ~held)}
        paired, unpaired = list[int](), list[int]()
        for key, lines in self.lines.items():
            other = bytes(~self.coalitions[lines[0]])
            if key not in done and self.spare(key):
                (paired if self.spare(other) else unpaired).append(lines[0])
                done.add(other)
        return self.coalitions[paired], self.coalitions[unpaired]

    def added_to(self, evidence: Pairs) -> tuple[Self, Pairs, int]:
        """The state, the evidence with every complete pair in it, and how many pairs it gained."""
        members = self.unused(evidence)[0]
        told, values = self.serve(np.concatenate([members, ~members]))
        if len(members):
            evidence = evidence.extended(members, *np.split(values, 2))
        if not self.noisy:
            return told, evidence, len(members)
        known = Repeated.of(evidence)
        counts = [min(told.spare(bytes(one)), told.spare(bytes(~one))) for one in known.members]
        again = np.repeat(np.arange(len(counts)), counts)
        told, values = told.serve(np.concatenate([known.members[again], ~known.members[again]]))
        repeats = np.stack(np.split(values, 2), axis=1)
        return told, known.with_repeats(again, repeats), len(members) + len(again)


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
