"""Score a Parquet table with Spark, partition by partition. It needs pyspark and Java.

This runs Spark on the local machine. On a cluster, leave out `master`, and install bayeshap and the
model's library on the executors.
"""

import tempfile
from pathlib import Path

import pandas as pd
from lightgbm import LGBMClassifier
from pyspark.sql import SparkSession
from sklearn.datasets import load_breast_cancer

import bayeshap as bs

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X = X.rename_axis("patient")
model = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(X, y)
explainer = bs.Explainer(model)

spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .getOrCreate()
)
# Each of Spark's Python workers unpickles a broadcast once, and so reads the model once.
shared = spark.sparkContext.broadcast(explainer)


def values_of(rows, explainer):
    return explainer.explain(rows.set_index("patient")).to_frame(wide=True).reset_index()


def score(batches):
    for rows in batches:
        yield values_of(rows, shared.value)


schema = spark.createDataFrame(values_of(X[:1].reset_index(), explainer)).schema

with spark, tempfile.TemporaryDirectory() as folder:
    source, target = (str(Path(folder, name)) for name in ("patients", "values"))
    X.reset_index().to_parquet(source)

    patients = spark.read.parquet(source).repartition(4)
    patients.mapInPandas(score, schema).write.parquet(target)

    values = pd.read_parquet(target).set_index("patient").sort_index()

pd.testing.assert_frame_equal(values, explainer.explain(X).to_frame(wide=True))
print(values.iloc[:3, -4:])
