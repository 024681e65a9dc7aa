"""What `torch.compile` generates: training steps, flex_attention, the matmul template, and a kernel of the user's."""

import copy
from collections.abc import Callable
from typing import Any

import models
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from case import Case, Machine, against
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

STEPS = 20


def _training(on: Machine, model: torch.nn.Module, batch: tuple[torch.Tensor, ...], rate: float) -> Case:
    """Each step's loss in bf16, less the first: a model that did not learn would match the losses themselves."""

    def trainer(wrap: Callable[[Any], Any]) -> Callable[[], torch.Tensor]:
        own = copy.deepcopy(model).to(on.device)
        forward, optimizer = wrap(own), torch.optim.SGD(own.parameters(), rate)

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            with torch.autocast(on.device, torch.bfloat16):
                loss = forward(*batch)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    def losses(step: Callable[[], torch.Tensor]) -> list[torch.Tensor]:
        found = torch.stack([step() for _ in range(STEPS)])
        return [found, found - found[0]]

    compiled = trainer(on.compile)
    return Case(lambda: losses(compiled), lambda: losses(trainer(lambda own: own)), 5e-2, step=compiled)


def llama(on: Machine) -> Case:
    words, width, depth, batch = on.size((8192, 1024, 2, (16, 1024)), (96, 128, 1, (2, 16)))
    tokens = torch.randint(words, batch, device=on.device)
    return _training(on, models.Llama(words, width, depth), (tokens, tokens * 5 % words), on.size(0.5, 0.02))


def resnet(on: Machine) -> Case:
    widths, batch, side = on.size(([64, 128, 256], 128, 224), ([8, 16], 8, 32))
    images = on.randn(batch, 3, side, side, dtype=torch.float32).to(memory_format=torch.channels_last)
    model = models.ResNet(widths, 100).to(memory_format=torch.channels_last)
    return _training(on, model, (images, torch.randint(4, (batch,), device=on.device)), 0.01)


def _attention(on: Machine) -> tuple[Callable[..., Any], Callable[..., Any], list[torch.Tensor]]:
    """Causal, with a bias on the scores."""
    batch, heads, length = on.size((4, 16, 4096), (1, 2, 256))
    mask = create_block_mask(lambda b, h, row, column: row >= column, None, None, length, length, on.device)

    def ours(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return flex_attention(q, k, v, lambda score, b, h, row, column: score + (column - row) / 512, mask)

    def theirs(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        distance = torch.arange(length, device=on.device) - torch.arange(length, device=on.device)[:, None]
        return F.scaled_dot_product_attention(q, k, v, (distance / 512).masked_fill(distance > 0, -torch.inf))

    return on.compile(ours), theirs, [on.randn(batch, heads, length, 128) for _ in range(3)]


def flex_forward(on: Machine) -> Case:
    ours, theirs, inputs = _attention(on)
    return Case(lambda: [ours(*inputs)], lambda: [theirs(*(x.float() for x in inputs))], 1e-2, lambda: ours(*inputs))


def flex_backward(on: Machine) -> Case:
    """Times both passes."""
    ours, theirs, inputs = _attention(on)
    leaves, weight = [x.clone().requires_grad_() for x in inputs], torch.randn_like(inputs[0])
    case = against(ours, theirs, *inputs, tolerance=1e-2)
    return case._replace(kernel=lambda: torch.autograd.grad(ours(*leaves), leaves, weight))


def _template(on: Machine, function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Case:
    """The best of the matmul template's configurations, with cuBLAS left out."""
    ours = on.compile(function, options={"max_autotune": True, "max_autotune_gemm_backends": "TRITON"})
    return Case(lambda: [ours(*inputs)], lambda: [function(*(x.float() for x in inputs))], 1e-2, lambda: ours(*inputs))


def matmul(on: Machine) -> Case:
    side = on.size(4096, 256)
    return _template(on, lambda a, b: a @ b, on.randn(side, side), on.randn(side, side))


def linear(on: Machine) -> Case:
    """The widest layer of Llama 3 8B."""
    rows, width, outputs = on.size((4096, 4096, 14336), (128, 256, 384))
    return _template(on, F.linear, on.randn(rows, width), on.randn(outputs, width))


def linear_gelu(on: Machine) -> Case:
    """The widest layer of GPT-2 medium, with its bias and activation."""
    rows, width, outputs = on.size((16384, 1024, 4096), (128, 256, 384))
    inputs = on.randn(rows, width), on.randn(outputs, width) / width**0.5, on.randn(outputs)
    return _template(on, lambda x, w, b: F.gelu(F.linear(x, w, b), approximate="tanh"), *inputs)


@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 1024})], key=["n"], restore_value=["Y"])
@triton.jit
def add_square(X, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, i < n)
    tl.store(Y + i, tl.load(Y + i, i < n) + x * x, i < n)


def cuda_graphs(on: Machine) -> Case:
    """A scan, a gather and a kernel of the user's, recorded once and replayed on new values."""
    rows, width = on.size((4096, 1000), (8, 100))
    inputs = [on.randn(rows, width, dtype=torch.float32) for _ in range(4)]
    order = torch.randperm(rows, device=on.device)

    def ours(x: torch.Tensor) -> torch.Tensor:
        y = x.softmax(-1).cumsum(-1)
        add_square[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel())
        return y[order] + 1

    compiled = on.compile(ours, mode=on.size("reduce-overhead", None), fullgraph=True)
    return Case(
        lambda: [compiled(x).clone() for x in inputs],
        lambda: [(x.softmax(-1).cumsum(-1) + x * x)[order] + 1 for x in inputs],
        tolerance=1e-5,
        step=lambda: compiled(inputs[0]),
    )
