"""A Llama and a ResNet, each of which gives its loss."""

import torch
import torch.nn.functional as F
from torch import nn

HEAD = 64


class Decoder(nn.Module):
    """Grouped-query attention with rotary positions, and a SwiGLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.parts = [width, width // 2, width // 2]
        self.norms = nn.ModuleList(nn.RMSNorm(width, 1e-6) for _ in range(2))
        self.qkv, self.mix = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 6 * width, bias=False), nn.Linear(3 * width, width, bias=False)

    def forward(self, x: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
        def rotated(y: torch.Tensor) -> torch.Tensor:
            low, high = y.chunk(2, -1)
            return (y * angles.cos() + torch.cat([-high, low], -1) * angles.sin()).to(y.dtype)

        q, k, v = (
            y.unflatten(-1, (-1, HEAD)).transpose(1, 2) for y in self.qkv(self.norms[0](x)).split(self.parts, -1)
        )
        heads = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


class Llama(nn.Module):
    def __init__(self, words: int, width: int, depth: int) -> None:
        super().__init__()
        self.embed, self.layers = nn.Embedding(words, width), nn.ModuleList(Decoder(width) for _ in range(depth))
        self.norm, self.head = nn.RMSNorm(width, 1e-6), nn.Linear(width, words, bias=False)

    def forward(self, tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        rates = 10000.0 ** -(torch.arange(0, HEAD, 2, device=tokens.device) / HEAD)
        angles = (torch.arange(tokens.shape[1], device=tokens.device)[:, None] * rates).repeat(1, 2)
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, angles)
        return F.cross_entropy(self.head(self.norm(x)).flatten(0, 1).float(), labels.flatten())


def _convolution(before: int, after: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(_convolution(before, after, 3, stride), nn.ReLU(), _convolution(after, after, 3, 1))
        self.skip = nn.Identity() if stride == 1 else _convolution(before, after, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.body(x) + self.skip(x))


class ResNet(nn.Module):
    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        stem = [_convolution(3, widths[0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        self.body = nn.Sequential(*stem, *map(Residual, [widths[0], *widths], widths))
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self.head(self.body(images).mean((2, 3))).float(), labels)
