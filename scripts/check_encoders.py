#!/usr/bin/env python3
"""Compare singa with transformers, sentence-transformers and timm on the hub's encoders.

For each model it compares the outputs for raw texts or photos, and for images also those for equal
tensors. With --export it also fine-tunes the model for a few steps on each task, and compares the
exported folder. It needs those three libraries and scikit-learn, whose two sample photos it uses.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import sentence_transformers
import timm
import torch
import transformers as hf
from PIL import Image
from sklearn.datasets import load_sample_images

TEXT_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
IMAGE_MODELS = [
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/convnext_tiny.fb_in22k_ft_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
]
TEXTS = [
    "My card hasn't arrived, and it's been 2 weeks!",
    'She said "wunderbar", then paid €4.50 at the café.',
    "東京の天気はどうですか 🙂",
    "ok",
    "A long and winding complaint about nothing in particular. " * 70,
]
MOST_LOGIT_ERROR = 1e-3
MOST_PROBABILITY_ERROR = 0.02

Row = tuple[str, float, float]  # What was compared, the largest difference, and its limit.


class Singa:
    def __init__(self, program: Path) -> None:
        self.program = program

    def run(self, *words: object) -> str:
        command = [str(word) for word in (self.program, *words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def predict(self, *words: object) -> np.ndarray:
        rows = json.loads(self.run("predict", *words, "--json"))["predictions"]
        return np.array([row.get("probabilities") or row["values"] for row in rows])


def difference(ours: np.ndarray, theirs: torch.Tensor) -> float:
    return float(np.abs(ours - theirs.numpy()).max())


def write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def text_outputs(model: str, texts: Sequence[str], seconds: Sequence[str] | None) -> torch.Tensor:
    """The logits of a classifier, or else the vector of the first token."""
    classifies = "Classification" in hf.AutoConfig.from_pretrained(model).architectures[0]
    kind = hf.AutoModelForSequenceClassification if classifies else hf.AutoModel
    tokens = hf.AutoTokenizer.from_pretrained(model)(
        texts, seconds, padding=True, truncation=True, return_tensors="pt"
    )
    result = kind.from_pretrained(model).eval()(**tokens)
    return result.logits if classifies else result.last_hidden_state[:, 0]


def check_texts(singa: Singa, model: str, folder: Path) -> Iterator[Row]:
    texts = [text.strip() for text in TEXTS]
    single = write_table(folder / "texts.csv", ["text"], [[text] for text in texts])
    if model.startswith("sentence-transformers/"):
        theirs = sentence_transformers.SentenceTransformer(model).encode(texts)
        ours = singa.predict(f"hf:{model}", single, "--embed")
        yield "embeddings", difference(ours, torch.tensor(theirs)), MOST_LOGIT_ERROR
        return
    classifies = "Classification" in hf.AutoConfig.from_pretrained(model).architectures[0]
    output = ["--output", "head"] if classifies else ["--embed"]
    ours = singa.predict(f"hf:{model}", single, *output)
    yield "texts", difference(ours, text_outputs(model, texts, None)), MOST_LOGIT_ERROR
    pairs = write_table(
        folder / "pairs.csv", ["a", "b"], list(zip(texts, texts[::-1], strict=True))
    )
    ours = singa.predict(f"hf:{model}", pairs, "--text", "a,b", *output)
    yield "pairs", difference(ours, text_outputs(model, texts, texts[::-1])), MOST_LOGIT_ERROR


def write_photos(folder: Path) -> list[Path]:
    """Wide, tall and odd sizes, from smaller than a model's to several times as large."""
    photos: list[Path] = []
    for pixels in load_sample_images().images:
        for size in [(640, 427), (301, 500), (1600, 1067), (4032, 3024), (90, 71)]:
            photos.append(folder / f"{len(photos)}.jpg")
            Image.fromarray(pixels).resize(size).save(photos[-1], quality=92)
    return photos


class ImagePeer:
    """A model's own preprocessing, and its logits or else its features."""

    def __init__(self, model: str, of_timm: bool) -> None:
        self.forward: Callable[[torch.Tensor], torch.Tensor]
        self.classifies = True
        if of_timm:
            source = "local-dir" if Path(model).exists() else "hf-hub"
            self.forward = timm.create_model(f"{source}:{model}", pretrained=True).eval()
            conf = timm.data.resolve_model_data_config(self.forward)
            self.prepare = timm.data.create_transform(**conf)
            self.mean, self.std = conf["mean"], conf["std"]
            return
        processor = hf.AutoImageProcessor.from_pretrained(model)
        self.prepare = lambda image: processor(image, return_tensors="pt").pixel_values[0]
        self.mean, self.std = processor.image_mean, processor.image_std
        self.classifies = "Classification" in hf.AutoConfig.from_pretrained(model).architectures[0]
        kind = hf.AutoModelForImageClassification if self.classifies else hf.AutoModel
        net = kind.from_pretrained(model).eval()

        def features(x: torch.Tensor) -> torch.Tensor:
            tokens = net(x).last_hidden_state
            return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

        self.forward = (lambda x: net(x).logits) if self.classifies else features

    def compare(self, singa: Singa, ours: object, photos: Sequence[Path]) -> Iterator[Row]:
        x = torch.stack([self.prepare(Image.open(photo)) for photo in photos])
        theirs = self.forward(x)
        mean, std = (torch.tensor(each).view(3, 1, 1) for each in (self.mean, self.std))
        tensors = photos[0].with_name("pixels.npy")
        np.save(tensors, ((x * std + mean) * 255).round().byte().numpy())
        output = ["--output", "head"] if self.classifies else ["--embed"]
        found = difference(singa.predict(ours, tensors, *output), theirs)
        yield "equal tensors", found, MOST_LOGIT_ERROR
        if self.classifies:
            found = difference(singa.predict(ours, *photos), theirs.softmax(1))
        else:
            cosines = torch.cosine_similarity(torch.tensor(singa.predict(ours, *photos)), theirs)
            found = float((1 - cosines).max())
        yield "probabilities" if self.classifies else "1 - cosine", found, MOST_PROBABILITY_ERROR


def tune_and_export(singa: Singa, model: str, data: Path, *options: str) -> tuple[Path, Path]:
    """Returns the run and its export."""
    job = Path(tempfile.mkdtemp(dir=data.parent)) / "job.conf"
    run, exported = job.with_name("run"), job.with_name("exported")
    singa.run("init", "--from", f"hf:{model}", "--data", data, *options, "-o", job)
    singa.run("train", job, "-o", run, "--set", "train_steps=4", "--set", "validate_freq=0")
    singa.run("export", run, "--format", "hf", "-o", exported)
    return run, exported


def check_text_exports(singa: Singa, model: str, folder: Path) -> Iterator[Row]:
    rows = [
        [
            f"{TEXTS[i % 4]} {i}",
            f"And that is {i} of them.",
            "abc"[i % 3],
            i % 2,
            i // 9 % 2,
            i * 1.5,
        ]
        for i in range(20)
    ]
    table = write_table(folder / "table.csv", ["a", "b", "class", "x", "y", "number"], rows)
    firsts, seconds = ([str(row[column]) for row in rows] for column in (0, 1))
    tasks: list[tuple[str, str, Callable[[torch.Tensor], torch.Tensor]]] = [
        ("a", "class", lambda logits: logits.softmax(1)),
        ("a", "x,y", torch.sigmoid),
        ("a,b", "number", lambda logits: logits),
    ]
    for texts, target, result in tasks:
        run, exported = tune_and_export(singa, model, table, "--text", texts, "--target", target)
        theirs = result(text_outputs(str(exported), firsts, seconds if "b" in texts else None))
        yield (
            f"export for {target}",
            difference(singa.predict(run, table), theirs),
            MOST_LOGIT_ERROR,
        )


def check_image_export(singa: Singa, model: str, photos: Sequence[Path]) -> Iterator[Row]:
    data = photos[0].with_name("classes")
    for number, photo in enumerate(photos):
        (data / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.open(photo).resize((40, 32)).save(data / str(number % 2) / photo.name)
    run, exported = tune_and_export(singa, model, data, "--full")
    peer = ImagePeer(str(exported), model.startswith("timm/"))
    for what, found, limit in peer.compare(singa, run, photos):
        yield f"export, {what}", found, limit


def check(singa: Singa, model: str, export: bool, folder: Path) -> Iterator[Row]:
    if model in TEXT_MODELS:
        yield from check_texts(singa, model, folder)
        if export:
            yield from check_text_exports(singa, model, folder)
        return
    photos = write_photos(folder)
    yield from ImagePeer(model, model.startswith("timm/")).compare(singa, f"hf:{model}", photos)
    if export:
        yield from check_image_export(singa, model, photos)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=TEXT_MODELS + IMAGE_MODELS)
    parser.add_argument("--export", action="store_true")
    parser.add_argument(
        "--singa", type=Path, default=Path(__file__).parent.parent / "build/bin/singa"
    )
    arguments = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    failures = 0
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            for what, found, limit in check(
                Singa(arguments.singa), model, arguments.export, Path(folder)
            ):
                failures += not found <= limit
                print(
                    f"{model}: {what}: {found:.1e}{'' if found <= limit else ' FAILED'}", flush=True
                )
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
