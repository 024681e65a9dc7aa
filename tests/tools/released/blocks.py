"""A kernel with descriptors, a block pointer and a scaled dot. What the first release dumped for it lies here."""

import numpy as np

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


def blocks(a_desc, B, Scales, C, M):
    b = tl.make_block_ptr(B, (32, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    scales = tl.load(Scales + tl.arange(0, 16))[:, None]
    total = tl.zeros((16, 16), tl.float32)
    for at in range(0, 32, 16):
        total += tl.dot_scaled(a_desc.load([0, at]), scales, "e2m1", b.load(boundary_check=(0,)), scales, "e2m1")
        b = b.advance((16, 0))
    tl.make_tensor_descriptor(C, (M, 16), (16, 1), (16, 16)).store([0, 0], total + 1000)


def added():
    """What the kernel adds to each element of a product."""
    ones, scales = np.full((16, 32), 0x22, np.uint8), np.full(16, 127, np.uint8)
    c = np.zeros((12, 16), np.float16)
    tegula.jit(blocks)[(1,)](TensorDescriptor.from_tensor(ones, [16, 16]), ones, scales, c, 12)
    return set(c.ravel() - 64)
