"""flash-linear-attention's chunked operations in bf16, forward and backward, against its recurrent references."""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import triton
from case import Case, Machine, with_gradients

# Below 3.7.1 it refuses the gated backward pass on Hopper. The row's check says whether Triton's result is right.
triton.__version__ = "3.7.1"
sys.modules["transformers"] = None  # Its models are not needed, and take long to import.

from fla.ops.delta_rule import chunk_delta_rule  # noqa: E402
from fla.ops.delta_rule.naive import delta_rule_recurrence  # noqa: E402
from fla.ops.gated_delta_rule import chunk_gated_delta_rule  # noqa: E402
from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule  # noqa: E402
from fla.ops.gla import chunk_gla  # noqa: E402
from fla.ops.gla.naive import naive_recurrent_gla  # noqa: E402


def _shape(on: Machine) -> tuple[int, int, int, int]:
    """Batch, length, heads and width."""
    return on.size((8, 1024, 16, 128), (1, 144, 16, 128))


def _case(ours: Callable[..., Any], theirs: Callable[..., Any], *inputs: torch.Tensor) -> Case:
    """The reference keeps every step's state, so it takes only the first sequence."""
    return Case(
        lambda: [x[:1] for x in with_gradients(lambda *x: ours(*x)[0], inputs)],
        lambda: with_gradients(lambda *x: theirs(*x)[0], [x[:1] for x in inputs], exact=True),
        tolerance=2e-2,
    )


def _delta_inputs(on: Machine) -> list[torch.Tensor]:
    shape = _shape(on)
    q, k = (F.normalize(on.randn(*shape).float(), dim=-1).bfloat16() for _ in range(2))
    return [q, k, on.randn(*shape), on.randn(*shape[:3]).sigmoid()]


def _log_decay(on: Machine, *shape: int) -> torch.Tensor:
    return F.logsigmoid(on.randn(*shape, dtype=torch.float32)) / 16


def gla(on: Machine) -> Case:
    shape = _shape(on)
    return _case(chunk_gla, naive_recurrent_gla, *(on.randn(*shape) for _ in range(3)), _log_decay(on, *shape))


def delta_rule(on: Machine) -> Case:
    def reference(*inputs: torch.Tensor) -> list[torch.Tensor]:
        return [delta_rule_recurrence(*(x.transpose(1, 2) for x in inputs))[0].transpose(1, 2)]

    return _case(chunk_delta_rule, reference, *_delta_inputs(on))


def gated_delta_rule(on: Machine) -> Case:
    return _case(
        lambda q, k, v, beta, g: chunk_gated_delta_rule(q, k, v, g, beta),
        naive_recurrent_gated_delta_rule,
        *(*_delta_inputs(on), _log_decay(on, *_shape(on)[:3])),
    )
