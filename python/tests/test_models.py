"""Arrays, images, texts and chats."""

import gc
import json
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import singa
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

LANGUAGE = Path(__file__).parents[2] / "test/fixtures/language_models"
ENCODER = Path(__file__).parents[2] / "test/compatibility/format2/sentences.safetensors"


def fit(*data, out="run", **options):
    job = singa.init(*data, **options)
    return singa.load(
        singa.train(job, out, set={"train_steps": 10, "warmup_steps": 0}, progress=False)
    )


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_arrays_give_the_numbers_of_the_command_and_are_not_copied(command, printed):
    x = np.random.default_rng(0).normal(size=(4000, 64)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int)
    np.savez("data.npz", x=x, y=y)
    command("init", "--data", "data.npz", "-o", "data.conf")
    command("train", "data.conf", "--set", "train_steps=10", "--set", "warmup_steps=0")
    expected = printed("runs/data", "data.npz")
    tracemalloc.start()
    model = fit(x, y)
    results = [model.predict(form) for form in (x, OnlyDlpack(x))]
    assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    tracemalloc.stop()
    forms = (
        x.astype(">f8"),
        np.asfortranarray(x),
        np.repeat(x, 2, 1)[:, ::2],
        x.tolist(),
        pd.DataFrame(x),
    )
    results += [model.predict(form) for form in forms]
    with pytest.raises(singa.InputError, match="row 2 holds nan"):
        model.predict(np.ma.masked_equal(x, x[1, 5]))
    with pytest.raises(singa.InputError, match=r"\[63\], but the model takes \[64\]"):
        model.predict(x[:, 1:])
    del model
    gc.collect()
    for result in results:
        assert_allclose(result, expected, atol=1e-6)


def test_small_arrays_give_the_results_of_a_large_one():
    x = np.random.default_rng(0).normal(size=(600, 8))
    model = fit(x, (x[:, 0] > 0).astype(int))
    expected = model.predict(x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, np.split(x.astype(np.float32), 200)))
    assert_allclose(np.concatenate(results), expected, atol=1e-6)
    for count in range(1, 40):
        assert_allclose(model.predict(x[: 2 * count : 2]), expected[: 2 * count : 2], atol=1e-6)


@pytest.mark.parametrize("codes", [[-1, 1], [1, 2], [10, 20, 30], ["b", "c"]])
def test_the_labels_of_an_array_are_its_classes(codes):
    y = np.resize(codes, 600)
    x = np.eye(3)[np.arange(600) % len(codes)] + np.random.default_rng(0).normal(0, 0.1, (600, 3))
    model = singa.load(singa.train(singa.init(x, y), progress=False))
    assert model.classes == codes
    assert_array_equal(model.classify(x), y)
    assert model.test(x[y == codes[1]], y[y == codes[1]])["accuracy"] == 1


def test_a_job_frees_its_data():
    x = np.random.default_rng(0).normal(size=(100, 4))
    alive = weakref.ref(x)
    singa.init(x, x[:, 0] > 0)
    del x
    gc.collect()
    assert alive() is None


def test_images_come_as_paths_bytes_pillow_and_a_table(printed):
    random = np.random.default_rng(0)
    paths = [f"{name}/{number}.png" for name in ("dark", "light") for number in range(10)]
    for path in paths:
        Path(path).parent.mkdir(exist_ok=True)
        pixels = random.integers(128, size=(16, 16, 3)) + 127 * path.startswith("light")
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    table = pd.DataFrame({"file": paths, "shade": [path[:-6] for path in paths]})
    model = fit(table, "shade")
    assert model.classes == ["dark", "light"]
    expected = printed("run", *paths)
    images = [Image.open(path) for path in paths]
    for form in (paths, table, table["file"], images, [Path(path).read_bytes() for path in paths]):
        assert_allclose(model.predict(form), expected, atol=1e-6)
    assert_allclose(model.predict(np.stack(images)), expected, atol=1e-6)
    assert_allclose(model.predict_files("light")["light/3.png"], expected[13], atol=1e-6)
    with pytest.raises(singa.InputError, match="standardised already"):
        model.predict((np.stack(images) / 255 - 0.45) / 0.225)
    for data in ((images, table["shade"]), (table.assign(file=pd.Series(images)), "shade")):
        with pytest.raises(singa.InputError, match="give their folder"):
            singa.init(*data)
    assert model.embed(images[0]).shape[0] == 1
    assert model.test(table)["samples"] == 20


def test_a_mask_has_the_size_of_its_image():
    for number in range(12):
        mask = np.zeros((32, 32), np.uint8)
        mask[number : number + 12, 4:20] = 255
        for folder in ("images", "masks"):
            Path("data", folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(mask).save(f"data/{folder}/{number}.png")
    mask = fit("data").segment(Image.new("L", (40, 50)))
    assert mask.shape == (50, 40)
    assert set(np.unique(mask)) <= {0, 1}


def test_a_list_of_texts_trains_and_predicts():
    words = {"good": "a fine and lovely day", "bad": "what a poor and awful meal"}
    labels = ["good", "bad"] * 40
    texts = [f"{words[label]} it was, number {number}" for number, label in enumerate(labels)]
    model = fit(texts, labels)
    assert_array_equal(model.predict(texts), model.predict(pd.DataFrame({"text": texts})))
    assert model.test(texts, labels)["samples"] == 80
    with pytest.raises(singa.InputError, match="put a text in a list"):
        model.predict(texts[0])


def test_one_text_gives_the_result_that_it_has_in_a_list():
    texts = ["the bee flies", "", "a cat " * 100, "the\0 cat", "été"] * 8
    model = singa.load(ENCODER)
    with pytest.warns(singa.Notice, match="cut off"):
        expected = model.predict(texts)
    with pytest.warns(singa.Notice, match="cut off"), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda text: model.predict([text]), texts))
    assert_allclose(np.concatenate(results), expected, atol=1e-5)


def test_chats_fine_tune_a_model_that_streams(command):
    chats = [json.loads(line) for line in (LANGUAGE / "chats.jsonl").read_text().splitlines()]
    model = fit(chats, from_=LANGUAGE / "llama")
    fit(pd.DataFrame(chats), from_=LANGUAGE / "llama", out="frame")
    fit(pl.DataFrame(chats), from_=LANGUAGE / "llama", out="polars")
    question = "What colour is the sea?"
    answer = model.generate(chat=question, length=12)
    for run in ("run", "frame", "polars"):
        printed = command("generate", run, "--chat", question, "--length", "12", "--json")
        assert answer == json.loads(printed)["text"]
    pieces = model.stream(chat=[{"role": "user", "content": question}], length=12)
    first = next(pieces)
    pieces.close()
    assert answer.startswith(first)
    assert len(first) < len(answer)
    unfinished = "import singa; pieces = singa.load('run').stream('The', length=50); next(pieces)"
    subprocess.run([sys.executable, "-c", unfinished], check=True, timeout=60)
    singa.export("run", "chat.gguf")
    assert Path("chat.gguf").read_bytes()[:4] == b"GGUF"
