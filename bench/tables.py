"""Print measurements as Markdown tables, under lines that name the machine and the versions."""

import statistics
from collections.abc import Iterable
from pathlib import Path

from programs import ProgramError, Result, Runner
from rounds import Measurements

UNKNOWN = "-"
TIMES = ["singa, ms", "PyTorch, ms", "Speed-up"]
CPU_COLUMNS = ["Workload", *TIMES, "Share of peak", "Real step / bench"]
CPU_COLUMNS += ["singa, MiB", "PyTorch, MiB"]
GPU_COLUMNS = ["Workload", "Precision", *TIMES, "Real step / bench", "Replayed"]
GPU_COLUMNS += ["singa, GPU MiB", "PyTorch, GPU MiB"]


def best(results: list[Result]) -> Result:
    return min(results, key=lambda result: result["ms_per_step"])


def milliseconds(result: Result) -> str:
    time = result["ms_per_step"]
    return f"{time:.3g}" if time < 999 else f"{time:.0f}"


def speed_up(found: Measurements) -> float:
    return float(best(found.torch)["ms_per_step"] / best(found.singa)["ms_per_step"])


def shared_cells(found: Measurements) -> dict[str, str]:
    cells = {"Workload": f"`{found.case.name}`"}
    # In the row itself, as a speed-up means less if PyTorch's best mode may be missing.
    for label, parts in (("failed", found.failed), ("no time for", found.skipped)):
        if parts:
            cells["Workload"] += f" ({label}: {', '.join(parts)})"
    if found.singa:
        cells["singa, ms"] = milliseconds(best(found.singa))
    if found.torch:
        theirs = best(found.torch)
        cells["PyTorch, ms"] = f"{milliseconds(theirs)} ({theirs['mode']})"
        cells["Speed-up"] = f"{speed_up(found):.2f}"
    if found.real_over_bench:
        cells["Real step / bench"] = f"{statistics.median(found.real_over_bench):.3f}"
    return cells


def cpu_cells(found: Measurements, peak: float | None) -> dict[str, str]:
    cells = shared_cells(found)
    if found.singa:
        cells["singa, MiB"] = f"{max(result['peak_rss_mb'] for result in found.singa):.0f}"
    if found.singa and peak:
        ours = best(found.singa)
        cells["Share of peak"] = f"{ours['flops_per_step'] / ours['ms_per_step'] / 1e6 / peak:.0%}"
    if found.torch:
        cells["PyTorch, MiB"] = f"{min(result['process_peak_rss_mb'] for result in found.torch)}"
    return cells


def gpu_cells(found: Measurements) -> dict[str, str]:
    cells = shared_cells(found) | {"Precision": str(found.case.precision)}
    if found.singa:
        cells["Replayed"] = "yes" if best(found.singa)["replayed"] else "no"
        cells["singa, GPU MiB"] = f"{max(result['peak_device_mb'] for result in found.singa):.0f}"
    if found.torch:
        cells["PyTorch, GPU MiB"] = f"{min(result['peak_device_mb'] for result in found.torch)}"
    return cells


def print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_row(columns: list[str], cells: dict[str, str]) -> None:
    print_line(cells.get(column, UNKNOWN) for column in columns)


def print_head(machine: str, singa: str, rows: list[Measurements], columns: list[str]) -> None:
    versions = singa
    if peer := next((result for found in rows for result in found.torch), None):
        versions += f" and PyTorch {peer['torch']}"
        if columns is GPU_COLUMNS:
            versions += f" (CUDA {peer['cuda']}, cuDNN {peer['cudnn']})"
    print(f"{machine}.\n{versions}.\n")
    print_line(columns)
    print_line(["---"] * len(columns))


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")


def driver_version(runner: Runner) -> str:
    try:
        lines = runner.output("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    except ProgramError:
        return "unknown"
    return lines.partition("\n")[0]


def print_cpu_table(
    runner: Runner, singa: str, rows: list[Measurements], peak: float | None
) -> None:
    machine = f"{cpu_name()}, {runner.threads} threads"
    if peak:
        machine += f", multiply-add peak {peak:.0f} GFLOP/s"
    print_head(machine, singa, rows, CPU_COLUMNS)
    for found in rows:
        print_row(CPU_COLUMNS, cpu_cells(found, peak))
    if all(found.torch for found in rows):
        print(f"\nThe geometric mean is {statistics.geometric_mean(map(speed_up, rows)):.2f}.")


def print_gpu_table(
    runner: Runner, singa: str, measurements: Iterable[Measurements]
) -> list[Measurements]:
    """Prints each row as it arrives, and returns them all.

    The head waits for singa's first result, which names the GPU. Without one there is no table.
    """
    rows: list[Measurements] = []
    printed = 0
    for found in measurements:
        rows.append(found)
        if printed == 0:
            if not found.singa:
                continue
            machine = f"{found.singa[0]['device_description']}, driver {driver_version(runner)}"
            print_head(machine, singa, rows, GPU_COLUMNS)
        for row in rows[printed:]:
            print_row(GPU_COLUMNS, gpu_cells(row))
        printed = len(rows)
    return rows
