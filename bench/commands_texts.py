"""The rows of commands.py that tokenize texts or run an encoder on them."""

import json
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
from commands_row import Row, Sides, Workspace, published, timed
from tokenizers import Tokenizer
from transformers import AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZERS = {"bpe": SMOLLM2, "wordpiece": MINILM}
LENGTH = 32  # The exported classifier's, which no sentence exceeds.
BATCH = 32


def load_tokenizer(model: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def sentences(count: int) -> list[str]:
    """Each has 8 to 24 words of BERT's vocabulary, which are drawn by Zipf's law."""
    vocabulary = load_tokenizer(published(MINILM)).get_vocab()
    words = [word for word in sorted(vocabulary, key=vocabulary.get) if word.isascii()]
    words = [word for word in words if word.isalpha() and len(word) > 1]
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), (count, 24), p=weights / weights.sum())
    rows = (row[: rng.integers(8, 25)] for row in drawn)
    return [" ".join(words[index] for index in row).capitalize() + "." for row in rows]


@cache
def labelled_texts(work: Workspace, count: int) -> Path:
    path, texts = work.folder / f"texts-{count}.csv", sentences(count)
    labels = ["early" if text < "M" else "late" for text in texts]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(path, index=False)
    return path


@cache
def text_classifier(work: Workspace) -> tuple[Path, Path]:
    data, job = labelled_texts(work, 100), work.folder / "texts.conf"
    work.singa("init", "--from", published(MINILM), "--data", data, "--target", "label", "-o", job)
    length = f"layer.data.text_conf.length={LENGTH}"
    return work.train_and_export(job, "text-classifier", "train_steps=3", length)


def tokenize(model: str, work: Workspace, count: int) -> Sides:
    folder, text = published(model), work.folder / "text.txt"
    text.write_text("\n".join(sentences(count)))

    def peer() -> None:
        # Its threads share only a batch, and both tokenizers end a word at the end of a line.
        lines = text.read_text().splitlines(keepends=True)
        encodings = load_tokenizer(folder).encode_batch_fast(lines, add_special_tokens=False)
        work.peer_stdout.write_text(json.dumps([token for e in encodings for token in e.ids]))

    def verify() -> None:
        theirs = json.loads(work.peer_stdout.read_text())
        np.testing.assert_array_equal(work.printed_json()["ids"], theirs)

    return Sides(work.command("tokenize", folder, text, "--json"), timed(peer), verify)


def tokenize_chats(work: Workspace, count: int) -> Sides:
    folder, path, texts = (
        published(SMOLLM2),
        work.folder / "chats.jsonl",
        iter(sentences(4 * count)),
    )
    roles = ("user", "assistant") * 2
    chats = [[{"role": role, "content": next(texts)} for role in roles] for _ in range(count)]
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))

    def peer() -> None:
        chats = [json.loads(line)["messages"] for line in path.read_text().splitlines()]
        tokenizer = AutoTokenizer.from_pretrained(folder)
        rows = tokenizer.apply_chat_template(chats, return_dict=True)["input_ids"]
        # singa ends a chat at its last end token, after which the template writes a newline.
        work.peer_stdout.write_text(json.dumps([token for row in rows for token in row[:-1]]))

    def verify() -> None:
        theirs = json.loads(work.peer_stdout.read_text())
        np.testing.assert_array_equal(work.printed_json()["ids"], theirs)

    return Sides(work.command("tokenize", folder, path, "--json"), timed(peer), verify)


def read_tokens(data: Path) -> list[list[int]]:
    texts = pd.read_csv(data)["text"].tolist()
    return [each.ids for each in load_tokenizer(published(MINILM)).encode_batch_fast(texts)]


def padded_batches(rows: list[list[int]], length: int = 0) -> Iterator[np.ndarray]:
    """Without a length, each batch has that of its longest row. BERT's padding is the token 0."""
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        width = length or max(map(len, batch))
        yield np.array([row + [0] * (width - len(row)) for row in batch])


def predict(work: Workspace, count: int) -> Sides:
    (run, graph), data = text_classifier(work), labelled_texts(work, count)

    def peer() -> None:
        session = work.session(graph)
        feeds = (
            {"ids": ids, "ids.length": (ids > 0).sum(1), "types": np.zeros_like(ids)}
            for ids in padded_batches(read_tokens(data), LENGTH)
        )
        work.write_predictions([session.run(None, feed)[0] for feed in feeds])

    return Sides(work.command("predict", run, data), timed(peer), work.verify_predictions)


def embed(work: Workspace, count: int) -> Sides:
    data = labelled_texts(work, count)
    graph = Path(huggingface_hub.hf_hub_download(MINILM_ONNX, "onnx/model.onnx"))

    def peer() -> None:
        session, rows = work.session(graph), read_tokens(data)
        order = np.argsort([len(row) for row in rows])
        sums = []
        for ids in padded_batches([rows[index] for index in order]):
            mask = (ids > 0).astype(np.int64)
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            states = session.run(None, feed)[0]
            sums.append((states * mask[..., None]).sum(1, dtype=np.float32))
        vectors = np.concatenate(sums)[np.argsort(order)]
        work.write_predictions([vectors / np.linalg.norm(vectors, axis=1, keepdims=True)])

    ours = work.command("predict", published(MINILM), data, "--embed", "--text", "text")
    return Sides(ours, timed(peer), work.verify_predictions)


ROWS = [
    *(
        Row(
            f"tokenize-{kind}",
            (5_000, 50_000),
            "lines",
            partial(tokenize, model),
            f"`singa tokenize --json` with the tokenizer of {model}. `tokenizers` loads it, "
            "encodes the lines as one batch, and the ids are written as JSON.",
        )
        for kind, model in TOKENIZERS.items()
    ),
    Row(
        "tokenize-chats",
        (500, 5_000),
        "chats",
        tokenize_chats,
        "The same for chats of four turns, beside `apply_chat_template` of transformers. Only "
        "singa also marks the tokens that are trained on.",
    ),
    Row(
        "predict-texts",
        (50, 500),
        "texts",
        predict,
        "`singa predict` with MiniLM and its LoRA adapters, from CSV to CSV. So do pandas, "
        f"`tokenizers` and ONNX Runtime, for which the export pads each text to {LENGTH} tokens.",
    ),
    Row(
        "embed-texts",
        (50, 500),
        "texts",
        embed,
        "`singa predict --embed` with MiniLM, from CSV to CSV. ONNX Runtime loads the published "
        f"graph, and runs batches of {BATCH} texts that are sorted by their length.",
    ),
]
