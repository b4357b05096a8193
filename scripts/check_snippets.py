#!/usr/bin/env python3
"""Check that each block of C, C++ or CMake in the manual is a run of lines from examples/."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```(?:c|cpp|cmake)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def unindented(text: str) -> str:
    return "\n" + "".join(line.strip() + "\n" for line in text.splitlines())


def main() -> int:
    patterns = ["examples/*/*.c", "examples/*/*.cc", "examples/*/CMakeLists.txt"]
    sources = [unindented(path.read_text()) for each in patterns for path in ROOT.glob(each)]
    blocks = [
        (page, block)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for block in BLOCK.finditer(page.read_text())
    ]
    faults = 0
    for page, block in blocks:
        if not any(unindented(block[1]) in source for source in sources):
            line = block.string.count("\n", 0, block.start()) + 1
            print(f"{page.relative_to(ROOT)}:{line}: this block is in no example")
            faults += 1
    print(f"snippets: {len(blocks)} blocks, {faults} faults")
    return 1 if faults or not blocks else 0


if __name__ == "__main__":
    sys.exit(main())
