#!/usr/bin/env python3
"""Compare `singa init`'s default job on a table with scikit-learn's default boosted trees.

Both train on the same three quarters of the rows, and are scored on the rest: by log loss for
classes, and by root mean squared error for numbers. Needs pandas and scikit-learn.
"""

import argparse
import io
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split


def log_loss(probabilities: pd.DataFrame, labels: pd.Series) -> float:
    """`probabilities` has a column for each class, by its name."""
    given = [
        row.get(label, 0) for (_, row), label in zip(probabilities.iterrows(), labels, strict=True)
    ]
    return float(-np.log(np.clip(given, 1e-4, 1)).mean())


def rmse(values: Sequence[float], targets: pd.Series) -> float:
    return float(np.sqrt(np.mean((np.asarray(values) - targets.to_numpy()) ** 2)))


def trees(train: pd.DataFrame, test: pd.DataFrame, target: str, classes: bool) -> float:
    x = pd.concat([train, test]).drop(columns=target)
    for name in x.select_dtypes(exclude="number"):
        x = x.astype({name: "category"}) if x[name].nunique() <= 255 else x.drop(columns=name)
    model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        random_state=0
    )
    model.fit(x[: len(train)], train[target])
    if not classes:
        return rmse(model.predict(x[len(train) :]), test[target])
    return log_loss(
        pd.DataFrame(model.predict_proba(x[len(train) :]), columns=model.classes_), test[target]
    )


def singa(
    program: str, train: pd.DataFrame, test: pd.DataFrame, target: str, classes: bool
) -> float:
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: str) -> str:
            return subprocess.run(
                [program, *words], cwd=folder, check=True, capture_output=True, text=True
            ).stdout

        train.to_csv(Path(folder) / "train.csv", index=False)
        test.drop(columns=target).to_csv(Path(folder) / "test.csv", index=False)
        task = ["--task", "classes" if classes else "regression"]
        # The test rows are drawn from all groups and times, so the validation rows are too.
        task += ["--group", "none", "--time", "none"]
        run("init", "--data", "train.csv", "--target", target, *task, "-o", "job.conf")
        run("train", "job.conf", "--out", "run")
        result = pd.read_csv(io.StringIO(run("predict", "run", "test.csv")))
    if not classes:
        return rmse(result[target], test[target])
    return log_loss(result.filter(regex="^p_").rename(columns=lambda name: name[2:]), test[target])


def compare(
    program: str, table: pd.DataFrame, target: str, classes: bool, seed: int = 0
) -> dict[str, float]:
    table = table.dropna(subset=target)
    if classes:
        table = table.assign(**{target: "c" + table[target].astype(str).str.strip()})
    train, test = train_test_split(table, test_size=0.25, random_state=seed)
    start = time.perf_counter()
    theirs = trees(train, test, target, classes)
    middle = time.perf_counter()
    ours = singa(program, train, test, target, classes)
    return {
        "singa": ours,
        "trees": theirs,
        "ratio": ours / theirs,
        "singa_s": time.perf_counter() - middle,
        "trees_s": middle - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("singa", type=Path)
    parser.add_argument("table", help="a CSV file, which may be compressed")
    parser.add_argument("target")
    parser.add_argument("task", choices=("classes", "regression"))
    parser.add_argument("--ignore", nargs="*", default=[])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    table = pd.read_csv(args.table, skipinitialspace=True).drop(columns=args.ignore)
    result = compare(
        str(args.singa.resolve()), table, args.target, args.task == "classes", args.seed
    )
    print(json.dumps({key: round(value, 4) for key, value in result.items()}))


if __name__ == "__main__":
    main()
