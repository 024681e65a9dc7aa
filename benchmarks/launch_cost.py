"""Print the host's time for a warm launch, beside that of `torch.add`. It needs a GPU.

A launch with an empty grid binds, specializes and finds its kernel and stream, and stops before the guards and the
driver.
"""

from typing import Any

import tegula

tegula.install_as_triton()

import torch  # noqa: E402
from kernels import matmul, twelve_arguments  # noqa: E402
from run import host_microseconds  # noqa: E402

SIZE = 256  # so small that the GPU never makes the host wait


def main() -> None:
    a, b, c, out = (torch.ones(128).cuda() for _ in range(4))
    x, y, z = (torch.ones(SIZE, SIZE, dtype=torch.float16).cuda() for _ in range(3))

    def add(grid: tuple[int]) -> float:
        return host_microseconds(lambda: twelve_arguments[grid](a, b, c, out, 16, 32, 3, 1, 64, 7, 0.5, BLOCK=128))

    def multiply() -> Any:
        return matmul[(4,)](x, y, z, SIZE, SIZE, SIZE, SIZE, 1, SIZE, 1, BM=128, BN=128, BK=64, num_warps=8)

    print(f"twelve arguments        {add((1,)):5.2f} us", flush=True)
    print(f"  with an empty grid    {add((0,)):5.2f} us", flush=True)
    maps = multiply().asm["ptx"].count(".param .align 64")
    print(f"matmul, {maps} tensor maps   {host_microseconds(multiply):5.2f} us", flush=True)
    if not ((out.cpu() == 124.5).all() and (z.cpu() == SIZE).all()):
        raise SystemExit("a result is wrong")
    print(f"torch.add               {host_microseconds(lambda: torch.add(a, b, out=out)):5.2f} us")


if __name__ == "__main__":
    main()
