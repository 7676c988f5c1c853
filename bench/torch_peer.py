"""Prints the seconds of each of several runs of one PyTorch peer of bench/matrices.R."""

import sys
import time
from collections.abc import Callable

import torch


def peer(name: str) -> Callable[[], torch.Tensor]:
    if name == "cov":
        host = torch.randn(10000, 10000, dtype=torch.float64)
        return lambda: torch.cov(host.cuda().T).cpu()
    result = torch.randn(20000, 20000, dtype=torch.float64, device="cuda")
    return result.cpu


run = peer(sys.argv[1])
for _ in range(4):
    torch.cuda.synchronize()
    start = time.perf_counter()
    kept = run()
    print(time.perf_counter() - start)
    del kept
