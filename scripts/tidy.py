#!/usr/bin/env python3
"""Run clang-tidy on the project's sources, skipping those that passed with the same content.

A file's key covers its compile command, every project header that it includes, the configuration
and clang-tidy's version. Usage: tidy.py BUILD_DIR [PATH_PREFIX...], after a build.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "singa" / "tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_dependencies(build: Path) -> dict[Path, list[Path]]:
    """The project's files behind each source file, as the compiler told Ninja."""
    dependencies = {}
    for record in output_of("ninja", "-C", str(build), "-t", "deps").split("\n\n"):
        names = [line.strip() for line in record.splitlines() if line.startswith(" ")]
        files = [Path(os.path.normpath(build / name)) for name in names]
        if files:
            dependencies[files[0]] = sorted(file for file in files if file.is_relative_to(ROOT))
    return dependencies


def cxx_commands(build: Path) -> list[dict[str, str]]:
    """Clang cannot read nvcc's options, so kernels are checked as the simulator compiles them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return [entry for entry in entries if " -x cu " not in entry["command"]]


def check(source: Path, stamp: Path, database: Path) -> bool:
    # GCC's warning options are not all known to Clang.
    command = [TIDY, "--quiet", "-p", str(database), "--extra-arg=-Wno-unknown-warning-option"]
    if source.match("Unity/*"):  # CMake's file includes ours.
        command.append("--checks=-bugprone-suspicious-include")
    result = subprocess.run([*command, str(source)], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    wanted = [ROOT / prefix for prefix in sys.argv[2:] or ["bench", "examples", "src", "test"]]
    dependencies = read_dependencies(build)
    setup = output_of(TIDY, "--version") + digest(ROOT / ".clang-tidy")
    CACHE.mkdir(parents=True, exist_ok=True)

    entries = cxx_commands(build)
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(entries))

    stamps = {}
    for entry in entries:
        source = Path(entry["file"])
        files = dependencies.get(source, [source])
        # A unity build's own file is in the build folder, and includes those of one of ours.
        own = [file for file in files if file.suffix != ".h"]
        if any(file.is_relative_to(prefix) for file in own for prefix in wanted):
            parts = [setup, entry["command"].replace(str(ROOT), "")]
            parts += [digest(file) for file in files if not file.match("Unity/*")]
            stamps[source] = CACHE / hashlib.sha256("\n".join(parts).encode()).hexdigest()
    if not stamps:
        sys.exit("tidy.py: no source file matches")

    stale = [source for source, stamp in stamps.items() if not stamp.exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, stamps[source], database), stale))
    print(f"clang-tidy: {len(stamps)} files, {len(stale)} checked, {results.count(False)} faulty")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
