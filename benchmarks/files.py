"""The size of saved results, and the time and memory that refusing an absurd file takes.

python -m benchmarks.files [--quick]
"""

import argparse
import hashlib
import json
import tempfile
import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np

import bayeshap as bs


def classifier(x):
    margin = x @ np.linspace(-0.5, 0.5, x.shape[1]) + x[:, 0] * x[:, 1] + x[:, 2:4].max(axis=1)
    return 1 / (1 + np.exp(np.outer(margin, [1, -1])))


def sizes(path, rows):
    table = np.random.default_rng(0).normal(size=(1000 + rows, 20))
    print("| Call | Evaluations a row | kB a row | With `evidence=False` |\n|---|---|---|---|")
    for name, background, options in (
        ("1,000 background rows", table[:1000], {}),
        ("The same, `budget=3000`", table[:1000], {"budget": 3000}),
        ("One background row", table[:1], {}),
    ):
        result, found = bs.explain(classifier, table[1000:], background, **options), []
        for evidence in (True, False):
            result.save(path, evidence=evidence)
            np.testing.assert_array_equal(bs.load(path).interval(), result.interval())
            found.append(path.stat().st_size / rows / 1000)
        print(f"| {name} | {result.n_evaluations.mean():,.0f} | {found[0]:.0f} | {found[1]:.1f} |")
        assert options or len(background) == 1 or found[1] <= found[0] / 20


def refusals(path, megabytes):
    bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200).save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()[:-1]}
    manifest = json.loads(members["manifest.json"])
    repeated = json.dumps(manifest | {"runs": manifest["runs"] * 10**6}).encode()
    inflating = members["manifest.json"] + b" " * (megabytes * 10**6)
    for name, text, compression in (
        ("One part listed a million times", repeated, zipfile.ZIP_STORED),
        (f"A manifest that inflates to {megabytes} MB", inflating, zipfile.ZIP_DEFLATED),
    ):
        spoilt = members | {"manifest.json": text}
        sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {n}\n" for n, data in spoilt.items())
        with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
            for member, data in (spoilt | {"SHA256SUMS": sums}).items():
                archive.writestr(member, data)
        start = time.process_time()
        assert is_refused(path)
        seconds = time.process_time() - start
        tracemalloc.start()
        is_refused(path)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{name}: refused in {seconds:.2f} s and {peak:.0f} MB")
        assert peak < 200


def is_refused(path):
    try:
        bs.load(path)
    except ValueError as error:
        return path.name in str(error)
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder:
        sizes(Path(folder) / "result.bayeshap", 3 if quick else 50)
        refusals(Path(folder) / "absurd.bayeshap", 50 if quick else 500)
