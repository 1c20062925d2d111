"""The files of a released format are never written again."""

import hashlib
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The digest of each folder's SHA256SUMS, which lists those of its files.
PINNED = {
    "v1": "9d82202fa71b45007e7c22c860dddf4ff42d9689d5f18be8d8360feefb31c092",
    "v2": "b1ef232df7fb6e278c56e0457f5c4c41288b2e319bdd228d58009edef8d2314b",
    "v3": "6444af3e50030b2e7b53e7bde332bf4ba814e36030bd73d1065e6d283039b0d9",
}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("version", PINNED)
def test_released_fixtures_are_unchanged(version):
    folder = FIXTURES / version
    listed = folder / "SHA256SUMS"
    assert sha256(listed) == PINNED[version]
    expected = {name: digest for digest, name in map(str.split, listed.read_text().splitlines())}
    assert {path.name: sha256(path) for path in folder.iterdir() if path != listed} == expected
