"""Every tree kernel against enumeration, on random ensembles that no library would grow."""

from itertools import combinations, product
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import ExtraTreeRegressor

from bayeshap._backends.additive import Mixer
from bayeshap._backends.trees import games, oblivious
from bayeshap._backends.trees.forest import Tree
from bayeshap._backends.trees.model import Trees, plain_cells
from bayeshap._backends.trees.scikit import read_forest
from bayeshap._core import kernels
from bayeshap._games.prefixes import Prefixes

FEATURES, CODES = 6, 4  # the last feature is categorical
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1)


def quiet(share):
    pass


def random_tree(rng, width, margin):
    """Paths repeat features and contradict themselves. Some branches have no training rows."""
    left, right = [-1], [-1]
    for _ in range(rng.integers(15)):
        node = rng.choice(np.flatnonzero(np.array(left) < 0)[-3:])
        left[node], right[node] = rng.permutation([len(left), len(left) + 1])
        left, right = [*left, -1, -1], [*right, -1, -1]
    n, (left, right) = len(left), np.array([left, right])
    feature, cover = rng.integers(FEATURES, size=n), rng.integers(5, size=n) ** 3.0
    for node in np.flatnonzero(left >= 0)[::-1]:
        cover[node] = cover[left[node]] + cover[right[node]]
    categories = {
        node: rng.choice(CODES, rng.integers(CODES), replace=False)
        for node in np.flatnonzero((left >= 0) & (feature == FEATURES - 1)).tolist()
    }
    threshold, values = rng.choice([0, 1, 1.5, 2, np.inf], n), rng.integers(-2, 3, (n, width)) / 3
    splits = left, right, feature, threshold, rng.random(n) < 0.5
    return Tree(*splits, values, margin, categories, cover)


def random_case(seed):
    """The trees, our reading of them, each feature's player, and twelve rows."""
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 3)
    trees = [random_tree(rng, width, number % (3 - width)) for number in range(rng.integers(2, 6))]
    owners = np.unique(rng.integers(6, size=FEATURES), return_inverse=True)[1]
    cells = rng.choice([0, 1, 2, 3, 7, np.nan], (12, FEATURES))
    return rng, trees, Trees(trees, [0.5, -1], plain_cells), owners, cells


def mean_leaf(tree, row, present, node=0):
    if tree.left[node] < 0:
        return tree.values[node]
    cell, children = row[tree.feature[node]], [tree.left[node], tree.right[node]]
    if not present[tree.feature[node]]:
        weights = tree.cover[children] if tree.cover[children].any() else None
        return np.average([mean_leaf(tree, row, present, c) for c in children], 0, weights)
    left = (
        cell in tree.categories[node] if node in tree.categories else cell <= tree.threshold[node]
    )
    left = tree.missing_left[node] if np.isnan(cell) else left
    return mean_leaf(tree, row, present, children[not left])


def worth(trees, row, present=(True,) * FEATURES):
    total = np.array([0.5, -1])
    for tree in trees:
        total[tree.margin : tree.margin + tree.values.shape[1]] += mean_leaf(tree, row, present)
    return total


def by_enumeration(game, owners):
    """The values and the pairs' index of a game over the features."""
    d = owners.max() + 1
    masks = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    worths = np.array([game(mask[owners] | (owners < 0)) for mask in masks])

    def index(members):
        rest, inside = d - len(members), masks[:, members].sum(axis=1)
        chances = [1 / (rest + 1) / comb(rest, size) for size in masks.sum(axis=1) - inside]
        return (chances * (-1.0) ** (len(members) - inside)) @ worths

    return [np.reshape([index(s) for s in combinations(range(d), k)], (-1, 2)) for k in (1, 2)]


@seeded
@given(seeds)
def test_path_dependent_values_and_pairs(seed):
    _, trees, read, owners, cells = random_case(seed)
    game = read.path_dependent(owners[read.inputs], owners.max() + 1, np.arange(2))
    values, index = by_enumeration(lambda present: worth(trees, cells[9], present), owners)
    rows = read.encode(cells)
    np.testing.assert_allclose(game.values(rows, 1, quiet)[9], values, atol=1e-12)
    np.testing.assert_allclose(game.index(rows, 1, quiet)[9], index, atol=1e-12)
    np.testing.assert_allclose(game.base, worth(trees, cells[0], [False] * FEATURES), atol=1e-12)


@seeded
@given(seeds, st.booleans())
def test_values_and_pairs_against_a_background(seed, weighted):
    rng, trees, read, owners, cells = random_case(seed)
    owners -= owners.max() > 1  # which fixes the first player's columns
    rows, weights = read.encode(cells), rng.dirichlet(np.ones(9)) if weighted else np.ones(9) / 9

    def game(present):
        return weights @ read.margins(np.where(present[read.inputs], rows[9], rows[:9]))

    np.testing.assert_allclose(read.margins(rows), [worth(trees, row) for row in cells], atol=1e-12)
    values, index = by_enumeration(game, owners)
    leaves = read.against(rows[:9], weights, owners[read.inputs], owners.max() + 1, np.arange(2))
    for counted in (0, 1, len(trees)):  # the other trees go by pairs
        leaves._trees_to_count, leaves._kept = (lambda m, n=counted: n), []
        np.testing.assert_allclose(leaves.values(rows[8:], 1, quiet)[1], values, atol=1e-12)
        np.testing.assert_allclose(leaves.values(rows[9:10], 1, quiet)[0], values, atol=1e-12)
    each = leaves.against_each(rows[9], np.arange(9))
    np.testing.assert_allclose(np.tensordot(weights, each, 1), values, atol=1e-12)
    np.testing.assert_allclose(leaves.index(rows[8:], 1, quiet)[1], index, atol=1e-12)


@seeded
@given(seeds)
def test_evaluation_along_permutations(seed):
    rng, _, read, owners, cells = random_case(seed)
    owners -= owners.max() > 1
    d, rows, own = owners.max() + 1, read.encode(cells), owners[read.inputs]
    ranks, moving = np.argsort(rng.random((40, d)), axis=1), rng.random((40, d)) < 0.9
    prefixes = Prefixes.along(rng.integers(12, size=40), ranks, moving, with_ends=False)
    if prefixes.size < 2:
        return
    others, coalitions = prefixes.cells(1, prefixes.size)
    coalitions |= ~moving.repeat(prefixes.costs, axis=0)[1:]
    keep, mixer = coalitions[:, own] | (own < 0), read.mixer(rows)
    expected, row = read.margins(np.where(keep, rows[0], rows[others])), mixer.prepare(rows)[0]
    np.testing.assert_array_equal(mixer.along(row, own, prefixes, 1, prefixes.size), expected)
    np.testing.assert_array_equal(mixer.mixed(row, others, keep), expected)


def random_oblivious(rng):
    """Trees over features 0 to 2, which are numbers, and 3 and 4, which are categories; and a
    function that adds up their leaves. Feature 0 has more thresholds than a word has bits."""
    tests = {}  # from a row to each split's outcome

    def random_split():
        above = oblivious.Term(int(rng.choice([0, 0, 0, 0, 1, 2])), oblivious.ABOVE, rng.random())
        if rng.random() < 0.8:
            split = oblivious.Split((above,))
            tests[split] = lambda row: row[above.column] > above.value
            return split
        columns, sides = [[3], [4], [3, 4]][rng.integers(3)], rng.integers(2)
        possible = list(product(*[range(3)] * len(columns), *[range(2)] * sides))
        seen = {cells: rng.random() < 0.5 for cells in possible if rng.random() < 0.7}
        keys, factor, unseen = [], int(oblivious.MULTIPLIER), rng.random() < 0.5
        for cells in seen:
            keys.append(0)
            for cell in cells:
                keys[-1] = factor * (keys[-1] + factor * cell) % 2**64
        terms = *(oblivious.Term(j, oblivious.CATEGORY) for j in columns), *[above] * sides
        outcomes = np.array([*seen.values(), unseen])
        split = oblivious.Split(terms, np.array(keys, np.uint64), outcomes)
        tests[split] = lambda row: seen.get(
            (*row[columns], *[row[above.column] > above.value] * sides), unseen
        )
        return split

    trees = [
        oblivious.Levels([random_split() for _ in range(depth)], rng.normal(size=(2**depth, 2)))
        for depth in rng.integers(7, size=rng.choice([3, 60]))
    ]

    def total(row):
        return sum(t.values[sum(tests[s](row) << i for i, s in enumerate(t.splits))] for t in trees)

    return oblivious.Oblivious(trees, np.zeros(2), np.arange(5), plain_cells), total


@settings(seeded, max_examples=12)
@given(seeds)
def test_oblivious_trees_that_split_on_combinations(seed):
    rng = np.random.default_rng(seed)
    read, total = random_oblivious(rng)
    rows = np.column_stack([rng.random((8, 3)), rng.integers(4, size=(8, 2))])
    rows[:2, 0] = 0, 1  # between which every threshold lies
    np.testing.assert_allclose(read.margins(rows), [total(row) for row in rows], atol=1e-12)

    owners = np.unique(rng.integers(6, size=5), return_inverse=True)[1]
    owners -= owners.max() > 2
    d, weights = owners.max() + 1, rng.dirichlet(np.ones(7))
    values, index = by_enumeration(
        lambda present: weights @ read.margins(np.where(present, rows[0], rows[1:])), owners
    )
    game = read.against(rows[1:], weights, owners, d, np.arange(2))
    np.testing.assert_allclose(game.values(rows, 1, quiet)[0], values, atol=1e-11)
    np.testing.assert_allclose(game.index(rows, 1, quiet)[0], index, atol=1e-11)

    ranks = rng.random((8, d + 4)).argsort(axis=1)  # with players that no tree reads
    prefixes = Prefixes.along(np.arange(8), ranks, None, with_ends=False)
    asked = rows[0], owners, prefixes, 0, prefixes.size
    np.testing.assert_array_equal(read.mixer(rows).along(*asked), Mixer(read, rows).along(*asked))


def test_a_deep_tree_goes_by_patterns_where_the_background_has_few(monkeypatch):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(2000, 40))
    read = read_forest(ExtraTreeRegressor(random_state=0).fit(cells, rng.normal(size=2000)))

    def counted(background, m):
        weights = np.ones(2000) / 2000
        return read.against(background, weights, read.inputs, 40, np.arange(1))._trees_to_count(m)

    monkeypatch.setattr(games, "SCAN", 10 * games.SCAN)  # so that the bound favours pairs
    assert counted(cells, 300) == 0
    assert counted(cells[:20].repeat(100, axis=0), 300) == 1
    assert counted(cells[:20].repeat(100, axis=0), 1) == 0  # counting would take longer


def test_counts_past_the_limit_are_not_kept_and_that_is_said_once(monkeypatch):
    rng = np.random.default_rng(0)
    read = Trees([random_tree(rng, 1, 0) for _ in range(20)], [0], plain_cells)
    rows = read.encode(rng.choice([0, 1, 2, 3, np.nan], (400, FEATURES)))
    both = [read.against(rows, np.ones(400) / 400, read.inputs, 6, np.arange(1)) for _ in "ab"]
    expected = both[0].values(rows, 1, quiet)
    monkeypatch.setattr(games, "MOST_BYTES", 6000)
    monkeypatch.setattr(games, "IN_A_BLOCK", 100)
    np.testing.assert_allclose(both[1].values(rows, 1, quiet), expected, atol=1e-12)
    with pytest.warns(UserWarning, match="of the 20 trees go through the whole background"):
        np.testing.assert_allclose(both[1].values(rows[:1], 1, quiet), expected[:1], atol=1e-12)
    np.testing.assert_allclose(both[1].values(rows, 2, quiet), expected, atol=1e-12)
    assert (
        0 < sum(counts.patterns.nbytes + counts.weights.nbytes for counts in both[1]._kept) < 6000
    )


def test_a_kernels_cache_is_keyed_on_the_modules_that_it_imports(monkeypatch):
    def key():
        return kernels._digest.__wrapped__("bayeshap._backends.trees.masks")

    before, source = key(), kernels.inspect.getsource
    monkeypatch.setattr(
        kernels.inspect, "getsource", lambda m: source(m) + "#" * m.__name__.endswith("traversal")
    )
    assert key() != before
