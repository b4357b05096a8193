#!/usr/bin/env python3
"""Check that `singa tokenize` gives the ids of the tokenizers library on many varied strings.

It tries ten tokenizers of the hub, and others that it trains in the styles of Llama 2, Mistral,
Llama 3 and Qwen. It needs tokenizers and huggingface_hub.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "test" / "fixtures"))
import make_tokenizer_fixtures as styles  # noqa: E402

REPOSITORIES = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
SPACES = " \t\n\r\x0b\x0c\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff"
FRAGMENTS = [
    *["<s>", "</s>", "<unk>", "<mask>", "<|end|>", "<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    *["<|im_", "<0x41>", "\u2581", "\u0120", "'s", "'S", "'\u017f", "'ll", "'RE", "'d've", "cat"],
    *["\r\n", "    ", "\U0001f469\u200d\U0001f467", "\U0001f1ee\U0001f1f8", "\x00", "\x04"],
    *["[CLS]", "[SEP]", "[MASK]", "[UNK]", "[mask]", "##", "##ing", "<pad>", "\ufffd", "x" * 99],
    *["\u0130", "\u03a3", "\ufb01", "\uff76\uff9e", "\xaa\u0301", "\u0600", "\U0002b820"],
    "e\u0301",
]
# Latin, marks, Greek, Cyrillic, Arabic, Devanagari, Thai, jamo, kana, Han, Hangul and emoji.
BLOCKS = [
    *[(0x20, 0x7F), (0xA0, 0x250), (0x300, 0x370), (0x370, 0x400), (0x400, 0x500), (0x600, 0x700)],
    *[(0x900, 0x980), (0xE00, 0xE80), (0x1100, 0x1200), (0x3040, 0x3100), (0x4E00, 0x9FA0)],
    *[(0xAC00, 0xD7A4), (0x1F300, 0x1F650)],
]


def varied_strings(count: int, seed: int) -> list[str]:
    """Prose and code of this project, mixed with other scripts, white space and special tokens."""
    chance = random.Random(seed)
    paths = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("src/core/*.cc")])
    prose = "".join(path.read_text(encoding="utf-8") for path in paths)
    # What a later version of Unicode assigns is a letter to one library, and nothing to another.
    assigned = [chr(c) for c in range(0x20000) if unicodedata.category(chr(c)) not in ("Cn", "Cs")]
    marks = [each for each in assigned if unicodedata.combining(each)]
    blocks = [[each for each in assigned if low <= ord(each) < high] for low, high in BLOCKS]

    def fragment() -> str:
        start = chance.randrange(len(prose))
        length = chance.randint(1, 8)
        return chance.choice(
            [
                prose[start : start + chance.randint(1, 200)],
                prose[start : start + length],
                chance.choice(FRAGMENTS),
                chance.choice(SPACES + "a-=.7") * chance.randint(1, 40),
                str(chance.randrange(10**length)),
                "".join(chance.choices(chance.choice(blocks), k=length)),
                "".join(chance.choices(chance.choice([SPACES, assigned, marks]), k=length)),
            ]
        )

    strings = ["".join(fragment() for _ in range(chance.randint(1, 10))) for _ in range(count)]
    return [*styles.TEXTS, prose, *strings][:count]


def tokenizer_files(variants: bool) -> Iterator[tuple[str, str]]:
    for repository in REPOSITORIES:
        path = Path(hf_hub_download(repository, "tokenizer.json"))
        yield repository, path.read_text(encoding="utf-8")
    texts = varied_strings(5000, seed=1)
    trained = {style: styles.train(style, texts, 8000) for style in styles.STYLES}
    for style, file in trained.items():
        yield f"{style} style", json.dumps(file)
    for name, (style, patch) in styles.variants().items() if variants else []:
        yield name, json.dumps(styles.patched(trained[style], patch))


def differences(singa: Path, file: str, texts: list[str]) -> list[str]:
    """The texts for which the ids differ."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "tokenizer.json").write_text(file, encoding="utf-8")
        rows = Path(folder) / "texts.jsonl"
        rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        command = [str(singa), "tokenize", folder, str(rows), "--json", "--lines"]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    ours = [json.loads(line)["ids"] for line in printed.splitlines()]
    library = Tokenizer.from_str(file)
    library.no_padding()
    library.no_truncation()
    theirs = library.encode_batch_fast(texts, add_special_tokens=False)
    return [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b.ids]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument("--strings", type=int, default=10_000)
    parser.add_argument("--variants", action="store_true", help="try every other component too")
    arguments = parser.parse_args()
    texts = varied_strings(arguments.strings, seed=0)
    passed = True
    for name, file in tokenizer_files(arguments.variants):
        wrong = differences(arguments.singa, file, texts)
        shortest = f"; the shortest is {min(wrong, key=len)[:200]!a}" if wrong else ""
        print(f"{name}: {len(wrong)} of {len(texts)} strings differ{shortest}", flush=True)
        passed = passed and not wrong
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
