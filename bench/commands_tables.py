"""The rows of commands.py that read a table, and that of the report."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from commands_row import Row, Sides, Workspace, timed
from matplotlib.figure import Figure
from programs import as_options
from sklearn import metrics

NUMBERS = [f"amount{index}" for index in range(10)]
CATEGORIES = {"plan": 3, "region": 12, "product": 200}
DATE, TARGET = "joined", "churn"
SIZES = {"csv": (20_000, 200_000), "jsonl": (10_000, 100_000), "xlsx": (4_000, 40_000)}
READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "csv": pd.read_csv,
    "jsonl": partial(pd.read_json, lines=True),
    "xlsx": partial(pd.read_excel, engine="calamine"),
}
PREDICTED = (5_000, 50_000)
BATCH = 256  # The peer's.


@cache
def table(work: Workspace, rows: int, kind: str = "csv") -> Path:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 20, (rows, len(NUMBERS))).round(2), columns=NUMBERS)
    frame.loc[rng.random(rows) < 0.05, NUMBERS[-1]] = np.nan
    for name, count in CATEGORIES.items():
        frame[name] = rng.choice([f"{name}-{index}" for index in range(count)], rows)
    frame[DATE] = (np.datetime64("2020-01-01") + rng.integers(0, 1500, rows)).astype(str)
    frame[TARGET] = np.where(frame[NUMBERS[0]] + rng.normal(0, 20, rows) > 60, "yes", "no")
    path = work.folder / f"table-{rows}.{kind}"
    if kind == "csv":
        frame.to_csv(path, index=False)
    elif kind == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_excel(path, index=False, engine="xlsxwriter")
    return path


@cache
def table_job(work: Workspace, data: Path) -> Path:
    job = data.with_name(f"{data.name}.conf")
    work.singa("init", "--data", data, "--target", TARGET, "-o", job)
    return job


@cache
def table_model(work: Workspace) -> tuple[Path, Path]:
    job = table_job(work, table(work, PREDICTED[0]))
    return work.train_and_export(job, "table-model", "train_steps=50")


def read(data: Path) -> pd.DataFrame:
    frame = READERS[data.suffix[1:]](data)
    frame[DATE] = pd.to_datetime(frame[DATE])
    return frame


def survey(data: Path) -> tuple[object, ...]:
    frame = read(data)
    counts = [frame[name].value_counts() for name in (*CATEGORIES, TARGET)]
    return frame[NUMBERS].agg(["mean", "std"]), counts, frame.duplicated().sum()


def encode(data: Path) -> tuple[object, ...]:
    frame = read(data)
    held_out = pd.util.hash_pandas_object(frame, index=False) % 10 == 0
    days = frame[DATE].dt
    numbers = frame[NUMBERS].assign(
        trend=frame[DATE].astype("int64"), weekday=days.weekday, day=days.day, month=days.month
    )
    fitted = numbers[~held_out]
    scaled = ((numbers - fitted.mean()) / fitted.std()).fillna(0).to_numpy(np.float32)
    codes = [pd.factorize(frame[name])[0] for name in (*CATEGORIES, TARGET)]
    return scaled, codes, fitted.quantile(np.linspace(0, 1, 49))


def predict_batches(work: Workspace, graph: Path, frame: pd.DataFrame) -> list[np.ndarray]:
    session, days = work.session(graph), frame[DATE].dt
    columns = {name: frame[[name]].to_numpy() for name in (*NUMBERS, *CATEGORIES)}
    columns[DATE] = np.column_stack([days.year, days.month, days.day, days.hour]).astype(float)
    return [
        session.run(None, {name: cells[row : row + BATCH] for name, cells in columns.items()})[0]
        for row in range(0, len(frame), BATCH)
    ]


def init(kind: str, work: Workspace, rows: int) -> Sides:
    data, job = table(work, rows, kind), work.folder / "init.conf"
    ours = work.command("init", "--data", data, "--target", TARGET, "-o", job, removing=job)
    return Sides(ours, timed(lambda: survey(data)))


def train(kind: str, work: Workspace, rows: int) -> Sides:
    data, run = table(work, rows, kind), work.folder / "run"
    words = ["train", table_job(work, data), "-o", run, "--set", "train_steps=1"]
    ours = work.command(*words, "--set", "validate_steps=0", "--set", "calibration=", removing=run)
    return Sides(ours, timed(lambda: encode(data)))


def check(work: Workspace, rows: int) -> Sides:
    data = table(work, rows)
    return Sides(work.command("check", table_job(work, data)), timed(lambda: encode(data)))


def predict(work: Workspace, rows: int) -> Sides:
    (run, graph), data = table_model(work), table(work, rows)
    peer = timed(lambda: work.write_predictions(predict_batches(work, graph, read(data))))
    return Sides(work.command("predict", run, data), peer, work.verify_predictions)


def test(work: Workspace, rows: int) -> Sides:
    (run, graph), data = table_model(work), table(work, rows)
    scores: dict[str, float] = {}

    def peer() -> None:
        frame = read(data)
        truth = (frame[TARGET] == "yes").to_numpy()
        chance = np.concatenate(predict_batches(work, graph, frame))[:, 1]
        scores["auc"] = metrics.roc_auc_score(truth, chance)
        scores["average_precision"] = metrics.average_precision_score(truth, chance)
        scores["log_loss"] = metrics.log_loss(truth, chance)
        (neither, false_alarms), (misses, hits) = metrics.confusion_matrix(truth, chance > 0.5)
        scores["accuracy"] = (neither + hits) / rows
        scores["f1"] = 2 * hits / (2 * hits + false_alarms + misses)

    def verify() -> None:
        for name, score in scores.items():
            np.testing.assert_allclose(work.printed_json()[name], score, atol=1e-3, err_msg=name)

    return Sides(work.command("test", run, data, "--json"), timed(peer), verify)


def report(work: Workspace, steps: int) -> Sides:
    run, page = work.folder / f"reported-{steps}", work.folder / "report.html"
    words = ["train", table_job(work, table(work, PREDICTED[0])), "-o", run]
    settings = [f"train_steps={steps}", "disp_freq=1", f"validate_freq={steps // 20}"]
    work.singa(*words, *as_options([*settings, "early_stop_patience="]))

    def peer() -> None:
        lines = pd.read_json(run / "metrics.jsonl", lines=True)
        figure = Figure()
        for axes, metric in zip(figure.subplots(3), ("loss", "accuracy", "lr"), strict=True):
            for _, phase in lines.groupby("phase"):
                axes.plot(phase["step"], phase[metric])
        figure.savefig(work.folder / "curves.svg")

    return Sides(work.command("report", run, "-o", page, removing=page), timed(peer))


ROWS = [
    *(
        Row(
            f"init-{kind}",
            sizes,
            "rows",
            partial(init, kind),
            "`singa init` on 15 columns of numbers, names and dates. pandas reads them (a workbook "
            "with calamine), parses the dates, and finds means, deviations, counts and duplicates.",
        )
        for kind, sizes in SIZES.items()
    ),
    *(
        Row(
            f"train-{kind}",
            sizes,
            "rows",
            partial(train, kind),
            "`singa train` for one step without validating, and saving its run. pandas reads the "
            "table, splits it by hashes, finds quantiles and encodes it, but trains nothing.",
        )
        for kind, sizes in SIZES.items()
    ),
    Row(
        "check-table",
        SIZES["csv"],
        "rows",
        check,
        "`singa check` on the job that `init` writes. pandas does what it does for `train-csv`.",
    ),
    Row(
        "test-table",
        PREDICTED,
        "rows",
        test,
        "`singa test` with the net that `init` writes. pandas reads the CSV, ONNX Runtime loads "
        f"the exported model and runs batches of {BATCH}, and scikit-learn gives the same scores.",
    ),
    Row(
        "predict-table",
        PREDICTED,
        "rows",
        predict,
        "`singa predict` with that net, from CSV to CSV. So do pandas and ONNX Runtime.",
    ),
    Row(
        "report",
        (100, 1_000),
        "steps",
        report,
        "`singa report` on a run that logged each step, which also tests it and ranks its columns. "
        "pandas reads the metrics, and Matplotlib only draws three charts as SVG.",
    ),
]
