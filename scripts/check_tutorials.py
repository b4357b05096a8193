#!/usr/bin/env python3
"""Run the tutorials in docs/tutorials as they are written, and check the output that they show.

Each page runs in an empty temporary folder. Its `sh` blocks run in one bash, and then its `python`
blocks run as one program.

A `text` block shows output of the nearest `sh` or `python` block above it. Its lines must all be
printed, in that order. Other lines may lie between them, spacing and numbers may differ, and `...`
stands for any text.

A comment on the line above a `text` block holds one of its numbers to a tolerance. Every page
needs one, for its main score:

    <!-- score: 0.9312 within 0.02 -->
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TUTORIALS = ROOT / "docs" / "tutorials"
BLOCK = re.compile(
    r"^(?:<!-- score: (?P<score>\S+) within (?P<tolerance>[\d.]+) -->\n)?"
    r"```(?P<language>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
NUMBER = r"-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d+)?"
# A program prints this before each block, so that its output can be divided among the blocks.
SEPARATOR = "--- next block ---"
INTERPRETERS = {
    "sh": (["bash", "-euo", "pipefail"], f"echo '{SEPARATOR}'"),
    "python": ([sys.executable, "-u"], f"print('{SEPARATOR}')"),
}


class TutorialError(Exception):
    """A page does not work as it is written."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"{line}: {message}")


@dataclass
class ShownOutput:
    """A `text` block. `score` is the number in it that must repeat, as the page spells it."""

    line: int
    text: str
    score: str | None
    tolerance: float


@dataclass
class CodeBlock:
    line: int
    language: str
    code: str
    shown: list[ShownOutput] = field(default_factory=list)


def parse_page(page: str) -> list[CodeBlock]:
    blocks: list[CodeBlock] = []
    scores = 0
    for match in BLOCK.finditer(page):
        line = page.count("\n", 0, match.start("body"))
        body, score = match["body"], match["score"]
        if match["language"] in INTERPRETERS:
            blocks.append(CodeBlock(line, match["language"], body))
        elif match["language"] == "text":
            if not blocks:
                raise TutorialError(line, "this output has no command above it")
            if score and score not in re.findall(NUMBER, body):
                raise TutorialError(line, f"this output does not show the score {score}")
            blocks[-1].shown.append(ShownOutput(line, body, score, float(match["tolerance"] or 0)))
            scores += bool(score)
    if scores == 0 or scores != page.count("<!-- score"):
        form = "<!-- score: NUMBER within TOLERANCE -->"
        raise TutorialError(1, f"a page needs a score, and each must be {form} above a text block")
    return blocks


def run_blocks(blocks: list[CodeBlock], folder: Path, singa: Path) -> list[str]:
    """Run blocks of one language as one program in `folder`, and return the output of each."""
    command, print_separator = INTERPRETERS[blocks[0].language]
    with tempfile.TemporaryDirectory() as tools:
        Path(tools, "singa").symlink_to(singa)
        program = Path(tools, "program")
        program.write_text("".join(f"{print_separator}\n{block.code}" for block in blocks))
        result = subprocess.run(
            [*command, program],
            cwd=folder,
            env=os.environ | {"PATH": tools + os.pathsep + os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    outputs = result.stdout.split(SEPARATOR + "\n")[1:]
    if result.returncode != 0 or len(outputs) != len(blocks):
        line = blocks[max(len(outputs) - 1, 0)].line
        printed = outputs[-1] if outputs else result.stdout
        raise TutorialError(line, f"the program ended with status {result.returncode}:\n{printed}")
    return outputs


def line_pattern(shown_line: str) -> re.Pattern[str]:
    """Return a pattern for the printed lines that agree with this one. It captures each number."""
    pattern = ""
    for part in re.split(rf"({NUMBER}|\s*\.\.\.\s*|\s+)", shown_line.strip()):
        if re.fullmatch(NUMBER, part):
            pattern += f"({NUMBER})"
        elif part.strip() == "...":
            pattern += ".*?"
        else:
            pattern += r"\s+" if part.isspace() else re.escape(part)
    return re.compile(pattern)


def check_output(shown: ShownOutput, output: str) -> None:
    remaining = (line.strip() for line in output.splitlines())
    for line, shown_line in enumerate(shown.text.splitlines(), shown.line + 1):
        if shown_line.strip() in ("", "..."):
            continue
        match = next(filter(None, map(line_pattern(shown_line).fullmatch, remaining)), None)
        if match is None:
            raise TutorialError(line, f"this line was not printed. The output was:\n{output}")
        for expected, actual in zip(re.findall(NUMBER, shown_line), match.groups(), strict=True):
            if expected != shown.score:
                continue
            difference = float(actual.replace(",", "")) - float(expected.replace(",", ""))
            if abs(difference) > shown.tolerance:
                message = f"the score was {actual}, and not within {shown.tolerance} of {expected}"
                raise TutorialError(line, message)
            print(f"  score {actual}, where the page shows {expected}")


def check_page(page: Path, singa: Path, verbose: bool) -> None:
    blocks = parse_page(page.read_text())
    with tempfile.TemporaryDirectory(prefix="singa-tutorial-") as folder:
        for language in INTERPRETERS:
            program = [block for block in blocks if block.language == language]
            if not program:
                continue
            outputs = run_blocks(program, Path(folder), singa)
            if verbose:
                print("".join(outputs), end="")
            for block, output in zip(program, outputs, strict=True):
                for shown in block.shown:
                    check_output(shown, output)


def needs_hub(page: Path) -> bool:
    blocks = BLOCK.finditer(page.read_text())
    return any(block["language"] in INTERPRETERS and "hf:" in block["body"] for block in blocks)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    pages = {page.stem: page for page in sorted(TUTORIALS.glob("*.md")) if page.stem != "README"}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"of {', '.join(pages)} (default: all)")
    parser.add_argument("--singa", type=Path, default=ROOT / "build/bin/singa", help="the binary")
    parser.add_argument("--no-hub", action="store_true", help="skip those that need a hub model")
    parser.add_argument("--verbose", action="store_true", help="print all that the commands print")
    args = parser.parse_args()
    if not args.singa.is_file():
        parser.error(f"{args.singa} does not exist: build it, or name a binary with --singa")
    if unknown := [name for name in args.names if name not in pages]:
        parser.error(f"there is no tutorial {unknown[0]}: choose from {', '.join(pages)}")
    chosen = [pages[name] for name in args.names or pages]
    chosen = [page for page in chosen if not (args.no_hub and needs_hub(page))]
    if not chosen:
        parser.error("no tutorial is left to run")

    failures = 0
    for page in chosen:
        print(page.stem, flush=True)
        start = children_cpu_seconds()
        try:
            check_page(page, args.singa.resolve(), args.verbose)
        except TutorialError as error:
            print(f"{page.relative_to(ROOT)}:{error}")
            failures += 1
        print(f"  {children_cpu_seconds() - start:.0f} s of CPU time", flush=True)
    print(f"tutorials: {len(chosen)} run, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
