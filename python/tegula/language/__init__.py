"""The language that kernels are written in, imported as `tl`."""

from tegula.language.constants import constexpr as constexpr
from tegula.language.types import *  # noqa: F403
