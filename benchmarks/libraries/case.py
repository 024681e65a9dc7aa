"""What a row gives the driver, and what rows share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch


class Machine(NamedTuple):
    """Where a row's tensors live. On the host they are small, and `compile` generates a GPU's code all the same."""

    device: str
    compile: Callable[..., Any] = torch.compile

    def size(self, on_gpu: Any, on_host: Any) -> Any:
        return on_gpu if self.device == "cuda" else on_host

    def randn(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(*shape, device=self.device).to(dtype)


class Case(NamedTuple):
    run: Callable[[], Sequence[torch.Tensor]]
    reference: Callable[[], Sequence[torch.Tensor]]
    tolerance: float  # for the norm of each difference, over that of the reference
    # What is timed: each kernel that `run` launches, or else one of these on the GPU's or on the host's clock.
    kernel: Callable[[], Any] | None = None
    step: Callable[[], Any] | None = None


def with_gradients(function: Callable[..., Any], inputs: Sequence[torch.Tensor], exact: bool = False) -> list[Any]:
    """The results, and then the inputs' gradients. It works on copies, which are fp32 if `exact`."""
    leaves = [(x.float() if exact else x).detach().clone().requires_grad_() for x in inputs]
    found = function(*(leaf.clone() for leaf in leaves))
    outputs = [found] if isinstance(found, torch.Tensor) else list(found)
    results = [output.detach().clone() for output in outputs]
    # The same for each caller, and exact in every dtype.
    weights = [torch.arange(y.numel(), device=y.device).add_(2).mul_(7).remainder_(11).sub_(5).div(4) for y in outputs]
    weights = [weight.view(y.shape).to(y.dtype) for weight, y in zip(weights, outputs)]
    return [*results, *torch.autograd.grad(outputs, leaves, weights)]


def against(ours: Callable[..., Any], theirs: Callable[..., Any], *inputs: torch.Tensor, tolerance: float) -> Case:
    """Forward and backward, against a reference in fp32."""
    return Case(lambda: with_gradients(ours, inputs), lambda: with_gradients(theirs, inputs, exact=True), tolerance)


def worst_error(results: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    errors = [(x.float() - y.float()).norm() / y.float().norm() for x, y in zip(results, expected, strict=True)]
    return float(torch.stack([error.detach().cpu() for error in errors]).max())  # NaN wins
