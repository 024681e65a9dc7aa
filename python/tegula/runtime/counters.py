"""What the simulator counts."""

from collections.abc import Iterable
from typing import NamedTuple


class Counters(NamedTuple):
    """Of one source line. An instruction counts once for each warp that runs it."""

    file: str
    line: int
    instructions: int
    global_sectors: int  # of 32 bytes
    fewest_global_sectors: int
    shared_wavefronts: int
    bank_conflicts: int
    tensor_core_instructions: int


def total(lines: Iterable[Counters]) -> Counters:
    """The sums over all lines."""
    return Counters("", 0, *map(sum, zip([0] * 6, *(line[2:] for line in lines))))
