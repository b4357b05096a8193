"""Time PyTorch's training step, and report it in the form that compare.py reads."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import distributed


def set_fastest_defaults(device: str) -> None:
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")


def compile_mode(device: str) -> str | None:
    """On a GPU, the compiled step is replayed as CUDA graphs."""
    return "reduce-overhead" if device == "cuda" else None


def first_process_says(answer: bool) -> bool:
    if not distributed.is_initialized():
        return answer
    shared = torch.tensor(answer)
    distributed.broadcast(shared, 0)
    return bool(shared)


@dataclass(frozen=True)
class Timer:
    device: str
    seconds: float
    warm_ups: int  # These two count bursts, each of which is one step on the CPU and ten on a GPU.
    least: int

    def measure(self, step: Callable[[], None]) -> dict[str, object]:
        on_gpu = self.device == "cuda"
        burst = 10 if on_gpu else 1

        def burst_seconds() -> float:
            start = time.perf_counter()
            for _ in range(burst):
                if on_gpu:
                    torch.compiler.cudagraph_mark_step_begin()
                step()
            if on_gpu:
                torch.cuda.synchronize()
            return time.perf_counter() - start

        warm_up = sum(burst_seconds() for _ in range(self.warm_ups))
        times: list[float] = []
        while first_process_says(len(times) < self.least or sum(times) < self.seconds):
            times.append(burst_seconds())
        return {
            "ms_per_step": round(1e3 * statistics.median(times) / burst, 3),
            "warm_up_s": round(warm_up, 1),
            "process_peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            "peak_device_mb": torch.cuda.max_memory_reserved() >> 20 if on_gpu else 0,
            "threads": torch.get_num_threads(),
            "torch": torch.__version__,
            "cuda": torch.version.cuda,
            "cudnn": torch.backends.cudnn.version(),
        }
