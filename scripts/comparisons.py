"""Run named comparisons, and print a line for each."""

from collections.abc import Callable, Iterable, Sequence


class NotExportedError(Exception):
    """PyTorch cannot export the model that way, or ONNX Runtime cannot run the result."""


def report(checks: Iterable[tuple[str, Callable[[], float]]], only: Sequence[str]) -> int:
    """Runs those whose names have one of the texts in `only`, and returns the exit status."""
    gaps, failed = [], 0
    for name, check in checks:
        if not any(text in name for text in only):
            continue
        try:
            gaps.append(check())
            print(f"ok      {gaps[-1]:.1e}  {name}", flush=True)
        except NotExportedError as error:
            print(f"no graph  {name}: {error}", flush=True)
        except Exception as error:  # Each library has its own kinds.
            failed += 1
            print(f"FAILED  {name}: {error}", flush=True)
    print(f"{len(gaps)} passed, within {max(gaps, default=0):.1e}; {failed} failed")
    return 1 if failed or not gaps else 0
