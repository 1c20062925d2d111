"""The time that it takes to build the model's batches.

Run `python -m benchmarks.masking`, or add `--quick` to check in seconds that it works.
"""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bayeshap._tables.read import read_table

RNG = np.random.default_rng(0)


def mixed_columns(n):
    """20 columns of floats, 5 of integers and 5 of strings."""
    floats = {f"f{j}": RNG.normal(size=n) for j in range(20)}
    counts = {f"i{j}": RNG.integers(0, 100, n) for j in range(5)}
    words = {f"s{j}": RNG.choice(list("abcdefgh"), n).tolist() for j in range(5)}
    return floats | counts | words


def nanoseconds(work, size, repeats):
    """The least CPU time for each row."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / size * 1e9


def masking(name, background, model, repeats):
    table, _ = read_table(background[:1], background)
    size, d = table.batch_size, background.shape[1]
    # As in a run, each background row serves about twice as many inputs as there are features.
    units = RNG.integers(0, table.n_background, size).repeat(2 * d)[:size]
    keep = RNG.random((size, d)) < 0.5

    def batch():
        return table.assemble([table.mix(0, units, keep)])

    own = nanoseconds(batch, size, 5 * repeats)
    line = f"{name:<44}{own:7.0f} ns a row"
    if model is not None:
        made = batch()
        line += f"{own / nanoseconds(lambda: model.predict(made), size, repeats):7.1%} of predict"
    print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    n, repeats, trees = (200, 1, 2) if quick else (2000, 5, 100)
    array, columns = RNG.normal(size=(n, 30)), mixed_columns(n)
    frame, y = pd.DataFrame(columns), np.sin(array).sum(axis=1)
    words = [name for name in columns if name.startswith("s")]
    coded = frame.astype(dict.fromkeys(words, "category"))

    def boosted(table):
        return LGBMRegressor(n_estimators=trees, n_jobs=1, verbose=-1).fit(table, y)

    def pipeline(table):
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        steps = make_column_transformer((OneHotEncoder(), words), remainder=numbers)
        return make_pipeline(steps, Ridge()).fit(table, y)

    for name, background, model in [
        ("float64 array, LightGBM", array, boosted),
        ("float32 array", array.astype(np.float32), None),
        ("pandas, floats", pd.DataFrame(array), None),
        ("pandas with categories, LightGBM", coded, boosted),
        ("pandas with strings, Pipeline", frame, pipeline),
        ("polars with strings, Pipeline", pl.DataFrame(columns), pipeline),
        ("CSR matrix, a tenth full", sparse.csr_matrix(array * (abs(array) > 1.645)), None),
    ]:
        masking(name, background, model and model(background), repeats)


if __name__ == "__main__":
    main()
