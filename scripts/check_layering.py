#!/usr/bin/env python3
"""Check what each folder includes and names. docs/architecture.md has the reasons."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# From the bottom up. A folder may include those of its own row and of the rows before it.
ROWS = [
    {"core"},
    {"ops"},
    {"backend"},
    {"io"},
    {"comm"},
    {"data"},
    {"graph"},
    {"net"},
    {"layers", "models"},
    {"train"},
    {"compat", "config", "weights"},
    {"cluster", "predict", "run"},
    {"hub", "onnx"},
    {"tools"},
    {"c_api", "cli"},
]
# The public headers of these folders are implemented in several rows. They count as of the lowest.
PUBLIC_ROWS = {"job": "config", "tools": "onnx"}
MOST_FILES_IN_A_FOLDER = 30

# Headers that only one place may include. A back end is reached through its interface in ops, so
# only the function that registers it may name it.
CONFINED: dict[str, str | tuple[str, ...]] = {
    r"oneapi/.*|dnnl.*|omp\.h": "src/backend/cpu/",
    r"cuda.*|cublas.*|cudnn.*|nccl.*": "src/backend/cuda/",
    r"zmq.*|comm/zeromq/.*": "src/comm/zeromq/",
    r"glog/.*": "src/io/log.cc",
    r"lmdb\.h": "src/io/formats/lmdb_store.cc",
    r"jpeglib\.h|jerror\.h": "src/io/formats/image/jpeg.cc",
    r"png\.h": "src/io/formats/image/png.cc",
    r"webp/.*|tiffio\.h|gif_lib\.h|stb_image\.h": "src/io/formats/image/",
    r"pcre2\.h": "src/data/text/tokenizer/regex.cc",
    r"utf8proc\.h": ("src/data/text/", "src/io/table/cell_text.cc"),
    r"zip\.h": "src/io/formats/zip.cc",
    r"expat\.h": "src/io/formats/xml.cc",
    r"singa/onnx\.pb\.h": "src/onnx/file.cc",
    r"mpi\.h": "src/comm/mpi/",
    r"curl/.*|openssl/.*": "src/io/hub/curl/",
    r"backend/cuda/.*": "src/backend/cuda/",
    r"backend/.*": ("src/backend/", "src/run/builtins.cc"),
    r"ops/runtime/(backend|checks)\.h": ("src/backend/", "src/ops/"),
}

# Only these may name a type of layer. All other code asks a LayerKind or a DataFormat.
NAMERS_OF_LAYER_TYPES = re.compile(
    r"src/(layers|models|compat|tools/init)/.*"
    # Where formats, users' classes, blocks and bridges are registered.
    r"|src/data/formats/\w+_format\.cc|src/net/layer_registry\.cc|src/net/partition/bridges\.cc"
    # What writes jobs, as `init` does.
    r"|src/onnx/import\w*\.(h|cc)"
)
COMMENT_OR_STRING = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|R"\((?s:.*?)\)"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])\'"""
)

INCLUDE = re.compile(r'\s*#\s*include\s*(?P<open>["<])(?P<header>[^">]+)')


def row_of(path: str) -> int | None:
    folder = re.sub(r"^(src/|include/)?(singa/)?", "", path).split("/")[0].removesuffix(".h")
    if "singa/" in path:
        folder = PUBLIC_ROWS.get(folder, folder)
    return next((number for number, row in enumerate(ROWS) if folder in row), None)


def fault_in(file: str, header: str, ours: bool) -> str | None:
    for pattern, places in CONFINED.items():
        if re.fullmatch(pattern, header) and not file.startswith(places):
            return f"only {places} may include it"
    public = (ROOT / "include" / header).exists()
    standard = "." not in header or header in ("stddef.h", "stdint.h")
    if file.startswith("include/") and not public and (ours or not standard):
        return "a public header may include only public and standard headers"
    compiled_in = header.startswith(
        ("cli/", "comm/process/child_process.h", "core/printable.h", "core/units.h", "io/durable.h")
    )
    if file.startswith("src/cli/") and ours and not public and not compiled_in:
        return "the command line may use only the public API"
    if file == "include/singa/singa.h":
        return None
    own, other = row_of(file), row_of(header)
    if own is None:
        return "this file's folder has no row"
    if ours and other is not None and other > own:
        return "its folder lies above this one"
    return None


def find_faults(files: list[Path]) -> Iterator[str]:
    for path in files:
        file = path.relative_to(ROOT).as_posix()
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (fault := fault_in(file, include["header"], include["open"] == '"')):
                yield f"{file}:{number}: {include['header']}: {fault}"


def find_named_layer_types(files: list[Path]) -> Iterator[str]:
    schema = (ROOT / "proto/singa/job.proto").read_text()
    types = re.findall(r"(k\w+) =", schema.split("enum LayerType {")[1].split("}")[0])
    # Other enums have some of these names, but are scoped.
    named = re.compile(rf"(?:(?<![\w:])|singa::|LayerType::)({'|'.join(types)})\b")
    for path in files:
        file = path.relative_to(ROOT).as_posix()
        row = row_of(file)
        if (
            NAMERS_OF_LAYER_TYPES.fullmatch(file)
            or row is None
            or "data" in set().union(*ROWS[row + 1 :])
        ):
            continue  # The rows below `data` cannot see the schema.
        code = COMMENT_OR_STRING.sub(lambda found: "\n" * found[0].count("\n"), path.read_text())
        code = re.sub(r"enum class[^}]*", lambda found: "\n" * found[0].count("\n"), code)
        for number, line in enumerate(code.splitlines(), 1):
            if found := named.search(line):
                yield f"{file}:{number}: {found[1]}: ask its LayerKind or DataFormat instead"


def find_crowded_folders() -> Iterator[str]:
    sources = (path for top in ("include", "src", "test") for path in (ROOT / top).rglob("*"))
    counts = Counter(path.parent for path in sources if path.suffix in (".h", ".cc", ".cu", ".cuh"))
    for folder, count in sorted(counts.items()):
        if count > MOST_FILES_IN_A_FOLDER:
            yield f"{folder.relative_to(ROOT)}: it has {count} source files; split it"


def main() -> int:
    patterns = ["include/**/*.h", "src/**/*.h", "src/**/*.cc", "src/**/*.cuh", "src/**/*.cu"]
    files = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    faults = [*find_faults(files), *find_named_layer_types(files), *find_crowded_folders()]
    print(*faults, f"layering: {len(files)} files, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
