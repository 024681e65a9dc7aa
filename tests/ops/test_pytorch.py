"""The custom operators: their registrations, the gradients of products, and tracing."""

import subprocess
import sys

import pytest

from tegula import ops
from tegula.errors import LaunchError

from .test_rows import F, compare, tensor, torch

F16, F32 = torch.float16, torch.float32


def leaf(*shape, dtype=F32):
    return tensor(shape, dtype).requires_grad_()


def test_importing_brings_neither_the_operations_nor_a_framework():
    code = (
        "import sys, tegula; assert 'tegula.ops' not in sys.modules; tegula.ops.matmul;"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


ARGUMENTS = {
    "matmul": lambda: (leaf(2, 5, 8), leaf(8, 3), leaf(3), leaf(2, 5, 1), None, 2.0, "gelu", None, "ieee"),
    "attention": lambda: (
        tensor((2, 5, 4, 8), F16).transpose(1, 2).requires_grad_(),
        *(leaf(2, 2, 7, 8, dtype=F16) for _ in "kv"),
        *(True, 0.3),
    ),
    "softmax": lambda: (leaf(3, 5),),
    "norm": lambda: (leaf(2, 3, 5), None, leaf(5), 1e-5, True),
    "cross_entropy": lambda: (leaf(3, 5), torch.tensor([1, -100, 4]), -100, 0.1),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_opcheck(name):
    import tegula.ops.pytorch  # noqa: F401

    torch.library.opcheck(getattr(torch.ops.tegula, name).default, ARGUMENTS[name]())


@pytest.mark.parametrize(
    "activation, formula",
    [(None, lambda x: x), ("relu", F.relu), ("silu", F.silu), ("gelu", F.gelu)]
    + [("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"))],
)
def test_gradients_of_activations(activation, formula):
    def ours(a, b, bias):
        return ops.matmul(a, b.T, bias, activation=activation, precision="ieee")

    compare(ours, lambda a, b, bias: formula(a @ b.T + bias), leaf(2, 5, 8), leaf(3, 8), leaf(3))


@pytest.mark.parametrize(
    "shapes", [[(2, 1, 5, 8), (3, 8, 4), (2, 1, 5, 1), (4,)], [(8,), (8, 4), (), (1, 4)], [(5, 8), (8,), (5, 1), (1,)]]
)
def test_gradients_of_batches_vectors_and_scales(shapes):
    def ours(a, b, scale_a, scale_b):
        return ops.matmul(a, b, scale_a=scale_a, scale_b=scale_b, precision="ieee")

    compare(
        ours, lambda a, b, scale_a, scale_b: (a * scale_a) @ (b * scale_b).view(b.shape), *(leaf(*s) for s in shapes)
    )


def test_gradients_of_half_products_with_a_wider_result():
    ours = lambda a, b: ops.matmul(a, b, scale_b=0.5, out_dtype=F32)  # noqa: E731
    compare(ours, lambda a, b: a @ b / 2, leaf(9, 16, dtype=F16), leaf(16, 8, dtype=F16))


def test_fp8_has_no_gradient():
    a = leaf(4, 16, dtype=torch.float8_e4m3fn)
    with pytest.raises(LaunchError, match=r"no gradient for torch\.float8_e4m3fn operands"):
        ops.matmul(a, a.T).sum().backward()


def test_gradients_of_attention():
    def theirs(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    inputs = (leaf(2, heads, length, 16, dtype=F16) for heads, length in ((4, 20), (2, 33), (2, 33)))
    compare(lambda *qkv: ops.attention(*qkv, causal=True), theirs, *inputs)


def test_a_model_is_traced_whole():
    def loss(x, weight, gain, target):
        q = ops.matmul(ops.rms_norm(x, gain), weight, activation="silu", scale_a=0.5, out_dtype=F16)
        q = q.view(1, -1, 2, 8).transpose(1, 2)
        mixed = ops.attention(q, q, q, causal=True).transpose(1, 2).flatten(2)
        return ops.cross_entropy(ops.softmax(ops.layer_norm(mixed))[0], target)

    inputs = leaf(6, 8, dtype=F16), leaf(8, 16, dtype=F16), leaf(8), torch.arange(6)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    results = [call(*inputs) for call in (loss, compiled)]
    torch.testing.assert_close(*([result, *torch.autograd.grad(result, inputs[:3])] for result in results))
