"""Oblivious trees whose splits may test a combination of columns, as CatBoost's do.

Each level of such a tree has one split, so a leaf's number is the splits' outcomes as bits. A split
on a combination hashes some categories and some outcomes of thresholds, and looks the hash up.
No such split is a test of one feature, so the algorithms for ordinary trees don't apply.

Exact values enumerate the coalitions of each tree's own players. For each coalition of the players
that are in a combination, the background is reduced to a histogram over the leaves. Every other
player then only replaces bits of the leaf's number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeshap._backends.additive import Additive, Cells, Marginal, Mixer
from bayeshap._backends.trees.compiled import count_ones, inlined, kernel, lowest_one
from bayeshap._backends.trees.forest import on_grid
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.prefixes import Prefixes

Words = NDArray[np.uint64]
# What a term makes of a cell. A category's cell is its hash.
ABOVE, ABOVE_OR_MISSING, EQUAL, CATEGORY = range(4)
EMPTY = np.uint64(2**64 - 1)  # the key of a free slot in a table
MULTIPLIER = np.uint64(0x4906BA494954CB65)  # that of CatBoost's hash of a combination
# Background rows, times the coalitions of combined players summed over the trees. A first row
# takes about 10 ns for each.
MOST_AFFORDABLE = 2**25
ROWS_AT_ONCE = 2**11
_signed: Any = np.intp
_u: Any = np.uint64


class Term(NamedTuple):
    column: int
    kind: int
    value: float = 0.0


@dataclass(frozen=True, eq=False)
class Split:
    """Without `keys`, the outcome is that of its one term."""

    terms: tuple[Term, ...]
    keys: Words | None = None  # (n,) the hashes of the combinations seen in training
    outcomes: Bools | None = None  # (n + 1,) for each, and last for any other


class Levels(NamedTuple):
    """A tree. Its first split is the lowest bit of a leaf's number."""

    splits: Sequence[Split]
    values: Floats  # (2^depth, margins)

    @property
    def columns(self) -> set[int]:
        return {term.column for split in self.splits for term in split.terms}


class Packed(NamedTuple):
    """Up to 64 splits form a word, whose bits are their outcomes: those on one combination, or
    the plain tests of one feature. Each `*_starts` cuts the array after it into stretches."""

    term_starts: Ints  # (words + 1,)
    feature: Ints  # (terms,)
    kind: Ints
    value: Floats
    slot_starts: Ints  # (words + 1,) a hash table with linear probing; none for plain tests
    keys: Words  # (slots,)
    outcomes: Words
    level_starts: Ints  # (trees + 1,)
    split: Ints  # (levels,) 64 word + bit
    leaf_starts: Ints  # (trees + 1,)
    values: Floats  # (leaves, margins)
    use_starts: Ints  # (64 words + 1,)
    use: Ints  # (levels,) 32 tree + level, for each split
    word_starts: Ints  # (features + 1,)
    word: Ints  # those that read each feature
    combines: Bools  # (words,) whether it reads more than one feature


class Oblivious(Additive):
    def __init__(
        self,
        trees: Sequence[Levels],
        intercept: Floats,
        inputs: Ints,
        encoder: Callable[[Any, Ints], Floats],
    ) -> None:
        self.inputs, self.intercept, self._encoder = inputs, intercept, encoder
        self.n_margins, self.n_trees = len(intercept), len(trees)
        largest = np.sum([np.abs(tree.values).max(axis=0) for tree in trees], axis=0)
        self._magnitude = float(largest.max() + np.abs(intercept).max())
        packed = _packed(trees, self.inputs)
        self.packed = packed._replace(values=on_grid(packed.values, 4 * largest))
        self._players: dict[bytes, list[_Players]] = {}  # by the features' owners

    def encode(self, batch: Any) -> Cells:
        return np.ascontiguousarray(self._encoder(batch, self.inputs), float)

    def margins(self, cells: Cells) -> Floats:
        words = _words(self.packed, np.ascontiguousarray(cells))
        return _margins(self.packed, words) + self.intercept

    def magnitude(self, cells: Cells) -> float:
        return self._magnitude

    def against(
        self, background: Cells, weights: Floats, owners: Ints, n_players: int, margins: Ints
    ) -> Marginal:
        packed = self.packed._replace(values=np.ascontiguousarray(self.packed.values[:, margins]))
        owners = owners.astype(np.intp)
        if (key := owners.tobytes()) not in self._players:
            trees = range(len(packed.leaf_starts) - 1)
            self._players[key] = [_Players.of(packed, owners, tree) for tree in trees]
        return Histograms(packed, background, weights, self._players[key], n_players)

    def mixer(self, background: Floats) -> Mixer:
        return Walker(self, background)


class Walker(Mixer):
    """Along a permutation, only the trees whose splits change their outcomes are visited."""

    _additive: Oblivious

    def __init__(self, trees: Oblivious, background: Floats) -> None:
        super().__init__(trees, np.ascontiguousarray(background))
        self._words = np.ascontiguousarray(_words(trees.packed, self.background).T)

    def along(self, row: Cells, owners: Ints, prefixes: Prefixes, start: int, stop: int) -> Floats:
        offsets, trees = prefixes.offsets, self._additive
        first, last = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        places = prefixes.places[first:last].astype(np.intp)
        if prefixes.moving is not None:
            places[~prefixes.moving[first:last]] = -1
        steps = np.ascontiguousarray(np.where(owners < 0, -1, places[:, owners]))
        packed, row = trees.packed, np.array(row, float)
        words = _words(packed, row[None])
        margins = np.empty((offsets[last] - offsets[first], trees.n_margins))
        mix = row, words[:, 0].copy(), _own_leaves(packed, words), _margins(packed, words)[0]
        lengths, skip = prefixes.lengths[first:last].astype(np.intp), int(not prefixes.with_ends)
        others = self.background, self._words, prefixes.rows[first:last].astype(np.intp)
        _along(packed, *mix, *others, steps, lengths, skip, margins)
        return margins[start - offsets[first] : stop - offsets[first]] + trees.intercept


class Histograms(Marginal):
    has_each = False  # a permutation is far quicker

    def __init__(
        self, packed: Packed, background: Floats, weights: Floats, trees: list[_Players], d: int
    ) -> None:
        self._packed, self._weights, self._trees, self._d = packed, weights, trees, d
        self._background = np.ascontiguousarray(background)
        self._words = _words(packed, self._background)
        coalitions = sum(2 ** tree.combined.bit_count() for tree in self._trees)
        self.affordable = coalitions * len(background) <= MOST_AFFORDABLE

    def values(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return self._index(rows, 1, workers, report)

    def index(self, rows: Cells, workers: int, report: Callable[[float], None]) -> Floats:
        return self._index(rows, 2, workers, report)

    def _index(
        self, rows: Floats, order: int, workers: int, report: Callable[[float], None]
    ) -> Floats:
        d, packed = self._d, self._packed
        weights = {n: _coefficients(n, order) for n in {len(t.players) for t in self._trees}}

        def of(part: Floats) -> Floats:
            part = np.ascontiguousarray(part)
            found = np.zeros((len(part), comb(d, order), packed.values.shape[1]))
            both = part, _words(packed, part), self._background, self._words, self._weights
            for number, tree in enumerate(self._trees):
                sets = list(combinations(tree.players, order))
                # A pair's place is that in numpy.triu_indices.
                places = [s[-1] + (order - 1) * (s[0] * (2 * d - s[0] - 3) // 2 - 1) for s in sets]
                if places:
                    own = (
                        tree.bits,
                        tree.reads,
                        tree.combined,
                        tree.taken,
                        weights[len(tree.players)],
                    )
                    _add_tree(packed, number, *own, *both, np.array(places), found)
            return found

        parts = np.array_split(rows, min(max(workers, -(-len(rows) // ROWS_AT_ONCE)), len(rows)))
        done = []
        with ThreadPoolExecutor(workers) as pool:
            for found in (pool.map if workers > 1 else map)(of, parts):
                done.append(found)
                report(len(done) / len(parts))
        return np.concatenate(done)


class _Players(NamedTuple):
    """Those of one tree, each with a bit. The next bit stands for all the fixed features."""

    players: list[int]
    bits: Ints  # (features,) for those that the tree reads
    reads: Ints  # (depth,) the bits that each split reads
    combined: int  # the bits that some split reads together with another
    taken: Ints  # (coalitions,) the levels that read nothing but the row, as a mask

    @classmethod
    def of(cls, packed: Packed, owners: Ints, tree: int) -> _Players:
        words = packed.split[packed.level_starts[tree] : packed.level_starts[tree + 1]] // 64
        reads = [packed.feature[slice(*packed.term_starts[word : word + 2])] for word in words]
        players = sorted({int(owner) for read in reads for owner in owners[read] if owner >= 0})
        bits = 1 << np.where(owners < 0, len(players), np.searchsorted(players, owners))
        levels = [int(np.bitwise_or.reduce(bits[read])) for read in reads]
        combined = int(np.bitwise_or.reduce([0, *(one for one in levels if one.bit_count() > 1)]))
        masks, absent = np.array(levels, np.intp), np.arange(2 ** len(players))[::-1, None]
        return cls(
            players, bits, masks, combined, (masks & absent == 0) @ 2 ** np.arange(len(masks))
        )


def _coefficients(n: int, order: int) -> Floats:
    """(2^n, sets) each coalition's weight in the Shapley value or interaction index of a set."""
    coalitions = np.arange(2**n)[:, None]
    sets = np.array([sum(1 << j for j in s) for s in combinations(range(n), order)], np.intp)
    shares = np.array([1 / ((n - order + 1) * comb(n - order, s)) for s in range(n - order + 1)])
    signs = (-1.0) ** np.bitwise_count(sets & ~coalitions)
    return np.asarray(signs * shares[np.bitwise_count(coalitions & ~sets)])


def _packed(trees: Sequence[Levels], inputs: Ints) -> Packed:
    alike: dict[Any, dict[Split, None]] = {}
    for split in (split for tree in trees for split in tree.splits):
        key = split.terms[0].column if split.keys is None else (split.terms, id(split.keys))
        alike.setdefault(key, {})[split] = None
    # In this order, the outcomes that differ between two rows are mostly next to each other.
    ordered = [sorted(some, key=_strictness) for some in alike.values()]
    words = [some[at : at + 64] for some in ordered for at in range(0, len(some), 64)]
    number = {s: 64 * w + bit for w, word in enumerate(words) for bit, s in enumerate(word)}
    terms = [[s.terms[0] for s in w] if w[0].keys is None else w[0].terms for w in words]
    flat = np.array([term for own in terms for term in own], float).reshape(-1, 3)
    feature = np.searchsorted(inputs, flat[:, 0])
    tables = [_table(word) for word in words]
    splits = np.array([number[split] for tree in trees for split in tree.splits], np.intp)
    uses = [32 * t + level for t, tree in enumerate(trees) for level in range(len(tree.splits))]
    readers = np.repeat(np.arange(len(words)), [len(own) for own in terms])
    read, word = np.divmod(np.unique(feature * len(words) + readers), max(len(words), 1))

    def starts(parts: Any) -> Ints:
        return np.cumsum([0, *map(len, parts)])

    return Packed(
        starts(terms),
        feature,
        flat[:, 1].astype(np.intp),
        flat[:, 2].copy(),
        starts(keys for keys, _ in tables),
        np.concatenate([np.empty(0, np.uint64), *(keys for keys, _ in tables)]),
        np.concatenate([np.empty(0, np.uint64), *(outcomes for _, outcomes in tables)]),
        starts(tree.splits for tree in trees),
        splits,
        starts(tree.values for tree in trees),
        np.concatenate([tree.values for tree in trees]).astype(float),
        np.sort(splits).searchsorted(np.arange(64 * len(words) + 1)),
        np.array(uses, np.intp)[np.argsort(splits, kind="stable")],
        read.searchsorted(np.arange(len(inputs) + 1)),
        word.astype(np.intp),
        np.bincount(word, minlength=len(words)) > 1,
    )


def _strictness(split: Split) -> float:
    return split.terms[0].value if split.outcomes is None else -float(split.outcomes.sum())


def _table(word: Sequence[Split]) -> tuple[Words, Words]:
    """A free slot holds the outcomes of a combination that was not seen in training."""
    if (seen := word[0].keys) is None:
        return np.empty(0, np.uint64), np.empty(0, np.uint64)
    bits = np.zeros(len(seen) + 1, np.uint64)
    for bit, split in enumerate(word):
        bits |= np.asarray(split.outcomes, np.uint64) << np.uint64(bit)
    size = 2 << len(seen).bit_length()
    keys, outcomes = np.full(size, EMPTY), np.full(size, bits[-1])
    outcomes[_insert(keys, seen)] = bits[:-1]
    return keys, outcomes


# The kernels below keep to plain loops, since numba is slow to compile array expressions.


@inlined
def _slot(keys: Words, start: int, size: int, key: Any) -> int:
    """Where `key` is in the table, or the free slot where it belongs. `size` is a power of 2."""
    at = np.intp(key >> np.uint64(32)) & (size - 1)
    while keys[start + at] != key and keys[start + at] != EMPTY:
        at = (at + 1) & (size - 1)
    return start + int(at)


@kernel
def _insert(keys: Words, new: Words) -> Ints:
    slots = np.empty(len(new), np.intp)
    for i in range(len(new)):
        slots[i] = _slot(keys, 0, len(keys), new[i])
        keys[slots[i]] = new[i]
    return slots


@inlined
def _term(kind: int, value: float, cell: float) -> Any:
    if kind == CATEGORY:
        return np.uint64(np.int64(cell))
    if kind == EQUAL:
        return np.uint64(cell == value)
    return np.uint64(cell > value or (kind == ABOVE_OR_MISSING and cell != cell))


@inlined
def _hashed(before: Any, term: Any) -> Any:
    return MULTIPLIER * (before + MULTIPLIER * term)


@inlined
def _word(p: Packed, word: int, cells: Floats) -> Any:
    start, size = p.slot_starts[word], p.slot_starts[word + 1] - p.slot_starts[word]
    found = np.uint64(0)
    for t in range(p.term_starts[word + 1] - p.term_starts[word]):
        at = p.term_starts[word] + t
        term = _term(p.kind[at], p.value[at], cells[p.feature[at]])
        found = _hashed(found, term) if size else found | (term << np.uint64(t))
    return p.outcomes[_slot(p.keys, start, size, found)] if size else found


@kernel
def _words(p: Packed, cells: Floats) -> Words:
    """(words, m)."""
    words = np.empty((len(p.term_starts) - 1, len(cells)), np.uint64)
    for i in range(len(cells)):
        row = cells[i]
        for word in range(len(words)):
            words[word, i] = _word(p, word, row)
    return words


@kernel
def _leaves(splits: Ints, words: Words) -> Ints:
    """(m,) in the tree that has those splits."""
    leaves = np.empty(words.shape[1], np.intp)
    for i in range(len(leaves)):
        leaves[i] = 0
    for level in range(len(splits)):
        own, bit = words[splits[level] // 64], np.uint64(splits[level] % 64)
        for i in range(len(leaves)):
            leaves[i] |= (np.intp(own[i] >> bit) & 1) << level
    return leaves


def _own_leaves(p: Packed, words: Words) -> Ints:
    """(trees,) those of a single row."""
    bits = (words[p.split // 64, 0] >> (p.split % 64).astype(np.uint64)).astype(np.intp) & 1
    tree = np.repeat(np.arange(len(p.leaf_starts) - 1), np.diff(p.level_starts))
    levels = np.arange(len(tree)) - p.level_starts[tree]
    return np.bincount(tree, bits << levels, len(p.leaf_starts) - 1).astype(np.intp)


@kernel
def _margins(p: Packed, words: Words) -> Floats:
    margins = np.zeros((words.shape[1], p.values.shape[1]))
    for tree in range(len(p.leaf_starts) - 1):
        leaves = _leaves(p.split[p.level_starts[tree] : p.level_starts[tree + 1]], words)
        for i in range(len(leaves)):
            for k in range(margins.shape[1]):
                margins[i, k] += p.values[p.leaf_starts[tree] + leaves[i], k]
    return margins


@kernel
def _along(
    p: Packed,
    row: Floats,
    row_words: Words,
    leaves: Ints,
    margin: Floats,
    background: Floats,
    background_words: Words,
    others: Ints,
    steps: Ints,
    lengths: Ints,
    skip: int,
    margins: Floats,
) -> None:
    """The `margins` of the cells of `Prefixes`. `steps` (n, features) is when each feature changes.

    The mix, with its `leaves` and `margin`, starts as the row, turns into the background row one
    player at a time, and turns back in the same order. It passes each prefix's complement, then
    each prefix. Indices are unsigned, since numba tests a signed one for being negative.
    """
    values, use, use_starts, leaf_starts, u = p.values, p.use, p.use_starts, p.leaf_starts, _u
    cells, words = np.empty(len(row)), np.empty(len(row_words), np.uint64)
    for j in range(len(row)):
        cells[j] = row[j]
    for word in range(len(words)):
        words[word] = row_words[word]
    later = np.empty(len(row), np.intp)
    done, first = 0, margin[0]  # the first margin is kept in a register
    for i in range(len(others)):
        other, other_words = background[others[i]], background_words[others[i]]
        heads = np.empty(lengths[i], np.intp)  # of each step's linked list of features
        for step in range(lengths[i]):
            heads[step] = -1
        for j in range(len(row)):
            if steps[i, j] >= 0 and other[j] != row[j]:
                later[j], heads[u(steps[i, j])] = heads[u(steps[i, j])], j
        for back in range(2):
            for step in range(lengths[i]):
                margin[0] = first
                for k in range(len(margin) if step >= skip else 0):
                    margins[u(done + 2 * (step - skip) + 1 - back), k] = margin[k]
                j = heads[step]
                while j >= 0:
                    cells[u(j)] = row[u(j)] if back else other[u(j)]
                    for reader in range(p.word_starts[u(j)], p.word_starts[u(j + 1)]):
                        at = u(p.word[u(reader)])
                        if p.combines[at]:
                            changed = words[at] ^ _word(p, _signed(at), cells)
                            words[at] ^= changed
                        else:
                            changed = row_words[at] ^ other_words[at]
                        while changed:  # a run of bits at a time, whose uses are one stretch
                            above = changed + (changed & -changed)
                            start = use_starts[u(64) * at + lowest_one(changed)]
                            stop = use_starts[u(64) * at + lowest_one(above)]
                            changed &= above
                            for place in range(u(start), u(stop)):
                                tree, bit = u(use[place] >> 5), 1 << (use[place] & 31)
                                old = u(leaf_starts[tree] + leaves[tree])
                                new = u(leaf_starts[tree] + (leaves[tree] ^ bit))
                                leaves[tree] ^= bit
                                first += values[new, 0] - values[old, 0]
                                for k in range(1, len(margin)):
                                    margin[k] += values[new, k] - values[old, k]
                    j = later[u(j)]
        done += 2 * max(lengths[i] - skip, 0)


@kernel
def _shares(p: Packed, splits: Ints, bits: Ints, wanted: int, cells: Floats) -> Words:
    """(splits, m) the part of each split's hash that is made by features with a `wanted` bit.

    The hash is linear in its terms, modulo 2^64. So a mix's is the sum of two rows' parts.
    """
    shares = np.empty((len(splits), len(cells)), np.uint64)
    for w in range(len(splits)):
        word, factor = splits[w] // 64, MULTIPLIER
        for i in range(len(cells)):
            shares[w, i] = 0
        for at in range(p.term_starts[word + 1] - 1, p.term_starts[word] - 1, -1):
            factor *= MULTIPLIER
            j, kind, value = p.feature[at], p.kind[at], p.value[at]
            for i in range(len(cells) if bits[j] & wanted else 0):
                shares[w, i] += factor * _term(kind, value, cells[i, j])
    return shares


@kernel
def _classes(leaves: Ints, mask: int, shares: Words) -> tuple[Ints, Ints]:
    """Each row's class, and the first row of each class. Rows are alike if their shares are, and
    the bits `mask` of their leaves."""
    size = 2
    while size < 2 * len(leaves):
        size *= 2
    table, classes = np.empty(size, np.intp), np.empty(len(leaves), np.intp)
    firsts, n = np.empty(len(leaves), np.intp), 0
    for slot in range(size):
        table[slot] = -1
    for i in range(len(leaves)):
        key = np.uint64(leaves[i] & mask) * MULTIPLIER
        for w in range(len(shares)):
            key = (key ^ (key >> np.uint64(29)) ^ shares[w, i]) * MULTIPLIER
        slot = _signed(key >> np.uint64(32)) & (size - 1)
        while table[slot] >= 0:
            first = firsts[table[slot]]
            alike = (leaves[first] ^ leaves[i]) & mask == 0
            for w in range(len(shares)):
                alike &= shares[w, first] == shares[w, i]
            if alike:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], firsts[n] = n, i
            n += 1
        classes[i] = table[slot]
    return classes, firsts[:n]


@kernel
def _histograms(
    p: Packed,
    splits: Ints,
    levels: Ints,
    own: Words,
    rows: Ints,
    other: Words,
    theirs: Ints,
    free: int,
    weights: Floats,
    n_leaves: int,
) -> Floats:
    """(rows, leaves) where the background's weight falls once it is mixed with each of `rows`.

    The mixes decide the outcomes of `splits`, which are at `levels`. The background's own leaves
    `theirs` decide the levels in the mask `free`. All other bits are left at 0.
    """
    classes, firsts = _classes(theirs, free, other)
    mass, found = np.zeros((1, len(firsts))), np.zeros((len(rows), n_leaves))
    keys, outcomes, reached = p.keys, p.outcomes, np.empty(len(firsts), np.intp)
    for b in range(len(classes)):
        mass[0, classes[b]] += weights[b]
    for r in range(len(rows)):
        for b in range(len(firsts)):
            reached[b] = theirs[firsts[b]] & free
        for w in range(len(splits)):
            start, bit = p.slot_starts[splits[w] // 64], np.uint64(splits[w] % 64)
            size = p.slot_starts[splits[w] // 64 + 1] - start
            for b in range(len(firsts)):
                slot = _slot(keys, start, size, own[w, rows[r]] + other[w, firsts[b]])
                reached[b] |= (np.intp(outcomes[slot] >> bit) & 1) << levels[w]
        for b in range(len(firsts)):
            found[r, reached[b]] += mass[0, b]
    return found


@kernel
def _add_tree(
    p: Packed,
    tree: int,
    bits: Ints,
    reads: Ints,
    combined: int,
    taken: Ints,
    coefficients: Floats,
    rows: Floats,
    row_words: Words,
    background: Floats,
    background_words: Words,
    weights: Floats,
    places: Ints,
    found: Floats,
) -> None:
    """Add one tree's values to `found` (m, estimands, margins), at `places`. See `_Players`."""
    fixed, splits = len(taken), p.split[p.level_starts[tree] : p.level_starts[tree + 1]]
    values, plain = p.values[p.leaf_starts[tree] : p.leaf_starts[tree + 1]], (fixed - 1) & ~combined
    ours, theirs = _leaves(splits, row_words), _leaves(splits, background_words)
    mixed, levels = np.empty(len(splits), np.intp), np.empty(len(splits), np.intp)
    held = np.empty(len(values), np.intp)
    for inside in range(fixed):
        if inside & plain:
            continue
        n, free = 0, ~taken[inside]
        for level in range(len(splits)):
            if reads[level] & (inside | fixed) and free >> level & 1:  # it reads both rows
                mixed[n], levels[n], free = splits[level], level, free & ~(1 << level)
                n += 1
        own = _shares(p, mixed[:n], bits, inside | fixed, rows)
        other = _shares(p, mixed[:n], bits, ~(inside | fixed), background)
        # Rows of one kind have one histogram. With the same leaf too, they have the same values.
        kinds, firsts = _classes(ours, _signed(0), own)
        histograms = _histograms(
            p, mixed[:n], levels, own, firsts, other, theirs, free, weights, len(values)
        )
        units, firsts = _classes(ours, taken[inside | plain], own)
        for k in range(values.shape[1]):
            sums = np.zeros((len(firsts), len(places)))
            for unit in range(len(firsts)):
                histogram, n_held, extra = histograms[kinds[firsts[unit]]], 0, plain
                for leaf in range(len(values)):
                    held[n_held] = leaf
                    n_held += histogram[leaf] != 0
                for _ in range(1 << count_ones(plain)):  # each subset of the plain players
                    coalition, extra, worth = inside | extra, (extra - 1) & plain, 0.0
                    kept, mine = ~taken[coalition], ours[firsts[unit]] & taken[coalition]
                    for h in range(n_held):
                        worth += histogram[held[h]] * values[held[h] & kept | mine, k]
                    for e in range(len(places)):
                        sums[unit, e] += coefficients[coalition, e] * worth
            for i in range(len(rows)):
                for e in range(len(places)):
                    found[i, places[e], k] += sums[units[i], e]
