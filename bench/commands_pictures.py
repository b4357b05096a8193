"""The rows of commands.py that read pictures."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from commands_row import Row, Sides, Workspace, published, timed
from PIL import Image

RESNET18 = "timm/resnet18.a1_in1k"
SIZE, SIDE = (500, 375), 224  # Of the files, as is usual in ImageNet, and of the samples.
COUNTS = {"jpeg": (64, 640), "png": (32, 320)}
BATCH = 16
# Its net costs next to nothing, so that the time is that of the pictures.
JOB = """
name: "pictures" train_epochs: 1
updater {{ type: kSGD learning_rate {{ base_lr: 1e-5 }} }}
neuralnet {{
  layer {{ name: "data" type: kImageInput
          store_conf {{ path: "{path}" batchsize: {batch} shape: [3, {side}, {side}] }} }}
  layer {{ type: kPooling pooling_conf {{ pool: AVG global: true }} }}
  layer {{ type: kInnerProduct innerproduct_conf {{ num_output: 2 }} }}
  layer {{ type: kSoftmaxLoss }}
}}
"""


@cache
def pictures(work: Workspace, count: int, kind: str = "jpeg") -> Path:
    """A folder with two classes of smooth shapes with some grain."""
    folder, rng = work.folder / f"{kind}-{count}", np.random.default_rng(0)
    grain = rng.integers(0, 16, (*SIZE[::-1], 3), np.uint8)
    for index in range(count):
        shapes = Image.fromarray(rng.integers(0, 240, (12, 16, 3), np.uint8)).resize(SIZE)
        picture = Image.fromarray(np.minimum(shapes, 240) + grain)
        path = folder / f"class{index % 2}" / f"{index:05}.{kind}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, quality=90, compress_level=1)
    return folder


def picture_job(folder: Path) -> Path:
    job = folder.with_suffix(".conf")
    job.write_text(JOB.format(path=folder.name, batch=BATCH, side=SIDE))
    return job


@cache
def resnet_graph(work: Workspace) -> Path:
    graph = work.folder / "resnet18.onnx"
    work.singa("export", published(RESNET18), "-o", graph)
    return graph


def decode(path: Path) -> None:
    """Reads all of a file, and a JPEG at the smallest scale."""
    with Image.open(path) as picture:
        picture.draft("RGB", (1, 1))
        picture.load()


def sample(shorter_side: int, method: Image.Resampling, path: Path) -> np.ndarray:
    """What torchvision's Resize and CenterCrop do to a wide picture."""
    with Image.open(path) as picture:
        width = picture.width * shorter_side // picture.height
        scaled = picture.convert("RGB").resize((width, shorter_side), method)
    left, top = round((width - SIDE) / 2), round((shorter_side - SIDE) / 2)
    return np.asarray(scaled)[top : top + SIDE, left : left + SIDE].transpose(2, 0, 1)


def batches(
    work: Workspace, folder: Path, read: Callable[[Path], np.ndarray]
) -> Iterator[np.ndarray]:
    paths = sorted(folder.glob("*/*"))
    with ThreadPoolExecutor(work.runner.threads) as pool:
        for start in range(0, len(paths), BATCH):
            yield np.array(list(pool.map(read, paths[start : start + BATCH])), np.float32)


def init(work: Workspace, count: int) -> Sides:
    folder, job = pictures(work, count), work.folder / "init.conf"
    command = work.command("init", "--data", folder, "-o", job, removing=work.cache)

    def ours() -> float:
        job.unlink(missing_ok=True)
        return command()

    return Sides(ours)


def check(work: Workspace, count: int) -> Sides:
    folder = pictures(work, count)

    def peer() -> None:
        with ThreadPoolExecutor(work.runner.threads) as pool:
            list(pool.map(decode, folder.glob("*/*")))

    return Sides(work.command("check", picture_job(folder), removing=work.cache), timed(peer))


def load(kind: str, work: Workspace, count: int) -> Sides:
    folder, run = pictures(work, count, kind), work.folder / "run"
    job, read = picture_job(folder), partial(sample, SIDE, Image.Resampling.BILINEAR)
    work.singa("check", job)
    peer = timed(lambda: sum(map(len, batches(work, folder, read))))
    return Sides(work.command("train", job, "-o", run, removing=run), peer)


def predict(work: Workspace, count: int) -> Sides:
    folder, graph = pictures(work, count), resnet_graph(work)
    read = partial(sample, 235, Image.Resampling.BICUBIC)  # As the model's config.json says.

    def peer() -> None:
        session = work.session(graph)
        feeds = ({"data": batch} for batch in batches(work, folder, read))
        work.write_predictions([session.run(None, feed)[0] for feed in feeds])

    # The two round their pixels differently. The tolerance is that of scripts/check_encoders.py.
    verify = partial(work.verify_predictions, tolerance=0.02)
    return Sides(work.command("predict", published(RESNET18), folder), timed(peer), verify)


ROWS = [
    Row(
        "init-pictures",
        COUNTS["jpeg"],
        "pictures",
        init,
        "`singa init` on JPEG files of 500 by 375 pixels that it has not seen. On the large set, "
        "it also trains a small net to choose the augmentation, which no peer does.",
    ),
    Row(
        "check-pictures",
        COUNTS["jpeg"],
        "pictures",
        check,
        "`singa check` on those files, again unseen. Pillow decodes each at an eighth of its size.",
    ),
    *(
        Row(
            f"load-{kind}",
            counts,
            "pictures",
            partial(load, kind),
            "`singa train` for one epoch of a net that only averages, on files that it has "
            f"checked. Pillow's threads decode, scale and crop them to batches of {SIDE} by {SIDE} "
            "floats.",
        )
        for kind, counts in COUNTS.items()
    ),
    Row(
        "predict-pictures",
        (8, 80),
        "pictures",
        predict,
        "`singa predict` with ResNet-18, from JPEG files to CSV. So do Pillow, pandas and ONNX "
        f"Runtime, which loads the exported model and runs batches of {BATCH}.",
    ),
]
