"""Set the step of a real `singa train`, which reads and shuffles data, against that of a bench."""

import math
import random
import struct
from collections.abc import Iterable
from pathlib import Path

from programs import Case, Result, Runner, as_options

# A data set has as many samples as these allow, which is far more than the caches hold.
MOST_SAMPLES = 50_000
MOST_BYTES = 256 << 20


def write_idx(path: Path, shape: tuple[int, ...], rows: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.write(struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape))
        file.writelines(rows)


def write_images(layers: list[Result], images: Path) -> None:
    batch, *sample = layers[0]["outputs"][0]
    size = math.prod(sample)
    samples = min(MOST_SAMPLES, MOST_BYTES // (batch * size) * batch)
    classes = range(min(layers[-1]["outputs"][0][1], 256))  # A label is one byte.
    rng = random.Random(0)
    write_idx(images, (samples, *sample), (rng.randbytes(size) for _ in range(samples)))
    write_idx(images.with_name("labels"), (samples,), [bytes(rng.choices(classes, k=samples))])


def write_data_set(runner: Runner, case: Case, folder: Path) -> list[str]:
    """Writes random data for the job, unless it is there, and returns the settings that read it."""
    layers = runner.singa("check", case)["layers"]
    if layers[1]["type"] != "kEmbedding":
        if not (images := folder / "images").exists():
            write_images(layers, images)
        return ["layer.data.type=kIdxInput", f"layer.data.store_conf.path={images}"]

    length = layers[0]["outputs"][0][1]
    vocabulary = layers[-1]["outputs"][0][-1]
    if not (tokens := folder / "tokens").exists():
        ids = random.Random(0).choices(range(vocabulary), k=min(MOST_SAMPLES * length, 1 << 22))
        tokens.write_bytes(struct.pack(f"<{len(ids)}i", *ids))
    return [
        "layer.data.type=kTextInput",
        f"layer.data.store_conf.path={tokens}",
        "layer.data.store_conf.shape=",
        f"layer.data.text_conf={{ unit: kInt32 length: {length} vocab_size: {vocabulary} }}",
    ]


def real_over_bench(runner: Runner, case: Case, folder: Path, pairs: int) -> list[float]:
    """The mean step of `singa train` on a file, over that of the bench runs around it.

    Mean is set against mean, as a median would hide the steps that wait for data. The file is kept
    in `folder` for the next call with the same case.
    """
    data = write_data_set(runner, case, folder)
    seconds = runner.seconds / 2
    ratios = []
    before = runner.bench(case, seconds)
    for _ in range(pairs):
        settings = [f"train_steps={before['steps_timed'] + 1}", *data]
        options = as_options(settings)
        real = runner.singa("train", case, "--out", folder / "run", "--overwrite", *options)
        after = runner.bench(case, seconds)
        bench = (before["mean_ms_per_step"] + after["mean_ms_per_step"]) / 2
        ratios.append(real["mean_ms_per_step"] / bench)
        before = after
    return ratios
