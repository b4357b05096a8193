"""The rows of commands.py whose model is a perceptron of three hidden layers."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch
from commands_row import Row, Sides, Workspace, timed
from programs import BENCH, as_options

JOB = BENCH / "jobs" / "mlp.conf"
INPUTS = 784
WIDTHS = (512, 2048)  # 0.93 and 10 million parameters.
UNIT = "wide"
BATCH = 256  # The peer's.
CHECKPOINTS = 3  # Beside the one with which every run ends.


def of_width(width: int) -> list[str]:
    return [f"layer.innerproduct{n}.innerproduct_conf.num_output={width}" for n in (1, 2, 3)]


@cache
def perceptron(work: Workspace, width: int) -> tuple[Path, Path]:
    return work.train_and_export(JOB, f"mlp-{width}", "train_steps=0", *of_width(width))


def pixels(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (rows, INPUTS)).astype(np.float32)


def predict_file(work: Workspace, width: int, rows: int) -> Sides:
    (run, graph), data = perceptron(work, width), work.folder / "samples.npy"
    np.save(data, pixels(rows))

    def peer() -> None:
        session, samples = work.session(graph), np.load(data, mmap_mode="r")
        feeds = ({"data": samples[row : row + BATCH]} for row in range(0, rows, BATCH))
        work.write_predictions([session.run(None, feed)[0] for feed in feeds])

    return Sides(work.command("predict", run, data), timed(peer), work.verify_predictions)


def predict_batch(batch: int, work: Workspace, width: int) -> Sides:
    (run, graph), runner = perceptron(work, width), work.runner
    feed = {"data": pixels(batch)}

    def ours() -> float:
        timer = runner.bin / "time_prediction"
        return float(runner.output(timer, run, batch, runner.threads, runner.seconds))

    def peer() -> float:
        # The session ends with its turn, as its idle threads spin.
        once = timed(partial(work.session(graph).run, None, feed))
        once()
        times: list[float] = []
        while len(times) < 5 or sum(times) < 1000 * runner.seconds:
            times.append(once())
        return float(np.median(times))

    return Sides(ours, peer)


def checkpoint(work: Workspace, width: int) -> Sides:
    run, file = work.folder / "run", work.folder / "checkpoint.safetensors"
    settings = [*of_width(width), f"train_steps={CHECKPOINTS}"]
    words = ["train", JOB, "-o", run, *as_options(settings)]
    without = work.command(*words, removing=run)
    saving = work.command(*words, "--set", "checkpoint_freq=1", removing=run)

    saving()
    saved = sorted((run / "checkpoint").glob("step*"))
    np.testing.assert_equal(len(saved), CHECKPOINTS + 1)
    state = {
        f"{part.name}/{name}": tensor.clone()
        for part in saved[-1].glob("*.safetensors")
        for name, tensor in safetensors.torch.load_file(part).items()
    }

    def peer() -> None:
        safetensors.torch.save_file(state, file)
        with file.open("rb") as written:
            os.fsync(written.fileno())

    return Sides(lambda: (saving() - without()) / CHECKPOINTS, timed(peer, removing=file))


ROWS = [
    Row(
        "load-mlp",
        WIDTHS,
        UNIT,
        partial(predict_file, rows=1),
        "`singa predict` on one sample, with three hidden layers of that width, which makes 0.93 "
        "and 10 million parameters. ONNX Runtime loads the exported model and runs it.",
    ),
    Row(
        "predict-tensors",
        (2_000, 20_000),
        "rows",
        lambda work, rows: predict_file(work, WIDTHS[0], rows),
        "`singa predict` with the smaller of those, from an `.npy` file to CSV. So do NumPy, "
        f"pandas and ONNX Runtime, in batches of {BATCH}.",
    ),
    *(
        Row(
            f"predict-batch-{batch}",
            WIDTHS,
            UNIT,
            partial(predict_batch, batch),
            f"One `Model::Predict` of {batch} with those nets, beside one `run` of ONNX Runtime. "
            "Neither side's start or loading counts.",
        )
        for batch in (1, 3, 8, 32)
    ),
    Row(
        "checkpoint",
        WIDTHS,
        UNIT,
        checkpoint,
        "What each checkpoint adds to a `singa train` of those nets with momentum. safetensors "
        "saves the same tensors, and the file is synced, as singa's are.",
    ),
]
