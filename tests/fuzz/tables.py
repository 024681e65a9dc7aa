"""Loops of dots whose matrices are reached through tables of addresses and sizes."""

from dataclasses import replace

from .overlaps import Overlaps
from .source import I32, I64


class Tables(Overlaps):
    def __init__(self, seed):
        super().__init__(seed)
        self.has_pools, self.ways = self.chance(0.5), {}

    def some_steps(self, *counts):
        if self.has_pools:
            super().some_steps(*counts)

    def placed(self, matrix, array):
        """All views of an array take one way, since a GPU has the arguments elsewhere than the rest."""
        way = self.ways.setdefault(array, self.pick("argument", "host", "host", "host", "distance", "own"))
        if self.chance(0.6):
            matrix = replace(matrix, texts=self.loaded_sizes(matrix))
        if way == "argument":
            return matrix
        name, batch = matrix.pointer, matrix.batch or self.me
        step = matrix.plane * matrix.dtype.bytes * (matrix.batch is not None)
        offsets = [step * index for index in range(batch.most + 1)]
        if way == "own":  # the kernel fills the table for itself
            table = self.launched("Addresses", f"new.scratch({self.me.most + 1}, i64)")
            self.scopes[0].add(f"tl.store({table} + me, {name}.to(tl.int64))")
            address = f"tl.load({table} + me) + {batch.text} * {step}"
        elif way == "host":
            table = self.launched("Addresses", f"new.addresses({name}, {offsets})")
            address = f"tl.load({table} + {batch.text})"
        else:
            table = self.launched("Distances", f"new.of({offsets}, {I64.name})")
            address = f"{name}.to(tl.int64) + tl.load({table} + {batch.text})"
        pointer = f"({address}).to(tl.pointer_type({matrix.dtype.text}))"
        is_hinted = matrix.is_aligned and self.chance(0.7)
        return replace(matrix, loaded=f"tl.multiple_of({pointer}, 16)" if is_hinted else pointer)

    def loaded_sizes(self, matrix):
        """The extents and the pitch come from a table too, which is read at the top or else where they are used."""
        table, is_early = (
            self.launched("Sizes", f"new.of({[*matrix.extents, matrix.pitch]}, {I32.name})"),
            self.chance(0.8),
        )
        texts = list(matrix.texts)
        for index, size in enumerate([*matrix.extents, matrix.pitch]):
            text, unit = f"tl.load({table} + {index})", max(16 // matrix.dtype.bytes, 1)
            if size % unit == 0 and self.chance(0.6):
                text = f"tl.multiple_of({text}, {unit})"
            if self.chance(0.8):
                texts[index] = self.let("size", text, self.scopes[0]) if is_early else text
        return tuple(texts)
