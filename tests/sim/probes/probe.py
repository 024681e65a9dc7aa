"""A probe is a few instructions in a fixed frame, with their inputs and what they must give."""

from dataclasses import dataclass, field

import numpy as np

from tegula import sim

HEADER = ".version 8.4\n.target sm_90a\n.address_size 64\n"
MOST_THREADS = 128
MOST_EXAMPLES = 12

# The body may use `t` (the thread's number in the grid), `g` (the address of `memory`), `s` (that of the shared copy of
# `image`), `own` (16 shared bytes of this thread's), `map`, and the temporaries p, q, x, y and z.
FRAME = """
.visible .entry {entry}(.param .u64 inputs, .param .u64 outputs, .param .u64 image, .param .u64 memory{map_parameter})
{{
  .shared .align 1024 .b8 tile[{tile_bytes}];
  .shared .align 16 .b8 slots[2048];
  .reg .pred p, q;
  .reg .b32 t, s, own, x, y, step;
  .reg .b64 g, map, z, at, offset;
  {declarations}
  mov.u32 t, %tid.x; mov.u32 own, slots; mad.lo.u32 own, t, 16, own; mov.u32 s, tile;
  mov.u32 x, %ctaid.x; mov.u32 y, %ntid.x; mad.lo.u32 t, x, y, t; mul.wide.u32 offset, t, 8;
  ld.param.u64 g, [memory]; cvta.to.global.u64 g, g;
  {map_address}
  {copy_in}
  ld.param.u64 at, [inputs]; cvta.to.global.u64 at, at; add.u64 at, at, offset;
  {loads}
  {body}
  ld.param.u64 at, [outputs]; cvta.to.global.u64 at, at; add.u64 at, at, offset;
  {stores}
  {copy_out}
  ret;
}}
"""
COPY = """{{
  ld.param.u64 at, [image]; cvta.to.global.u64 at, at; shl.b32 step, t, 2;
again:
  cvt.u64.u32 z, step; add.u64 z, z, at; add.u32 y, s, step;
  {move}
  add.u32 step, step, {stride}; setp.lt.u32 p, step, {size};
  @p bra again;
}}"""


@dataclass(frozen=True)
class MapOfMemory:
    """A tensor map of the probe's `memory`, or of its first `columns`."""

    box: tuple
    swizzle: int = 0
    columns: int | None = None
    fill_with_nan: bool = False

    def over(self, memory):
        view = memory[..., : self.columns]
        return sim.TensorMap(view, self.box, swizzle=self.swizzle, fill_with_nan=self.fill_with_nan)


@dataclass
class Probe:
    name: str
    body: str
    inputs: dict = field(default_factory=dict)  # register: (bits, a value for each thread)
    outputs: dict = field(default_factory=dict)  # register: (bits, what each thread must hold)
    threads: int = 32
    image: np.ndarray | None = None  # what shared memory holds before
    image_after: np.ndarray | None = None
    memory: np.ndarray | None = None  # what global memory holds before
    memory_after: np.ndarray | None = None
    map: MapOfMemory | None = None
    alike: object = None  # whether two differing outputs are both allowed

    def entry(self, name="probe"):
        registers = {**self.inputs, **self.outputs}
        return FRAME.format(
            entry=name,
            map_parameter=", .param .align 64 .b8 encoded[128]" if self.map else "",
            map_address="mov.b64 map, encoded; cvta.param.u64 map, map;" if self.map else "",
            tile_bytes=16 if self.image is None else self.image.nbytes,
            declarations=" ".join(f".reg .{'pred' if n == 1 else f'b{n}'} {r};" for r, (n, _) in registers.items()),
            copy_in=self._copy("ld.global.b32 x, [z]; st.shared.b32 [y], x;", after="fence.proxy.async; bar.sync 0;"),
            loads="\n  ".join(self._load(i, r, bits) for i, (r, (bits, _)) in enumerate(self.inputs.items())),
            body=self.body,
            stores="\n  ".join(self._store(i, r, bits) for i, (r, (bits, _)) in enumerate(self.outputs.items())),
            copy_out=self._copy("ld.shared.b32 x, [y]; st.global.b32 [z], x;", before="bar.sync 0;"),
        )

    def _copy(self, move, before="", after=""):
        if self.image is None:
            return ""
        assert self.threads <= MOST_THREADS and self.image.nbytes >= 4 * self.threads
        return before + COPY.format(move=move, stride=4 * self.threads, size=self.image.nbytes) + after

    def _load(self, index, register, bits):
        place = f"[at+{8 * self.threads * index}]"
        if bits == 1:
            return f"ld.global.b32 x, {place}; setp.ne.b32 {register}, x, 0;"
        return f"ld.global.b{bits} {register}, {place};"

    def _store(self, index, register, bits):
        place = f"[at+{8 * self.threads * index}]"
        if bits == 1:
            return f"selp.b32 x, 1, 0, {register}; st.global.b32 {place}, x;"
        return f"st.global.b{bits} {place}, {register};"

    def shape(self):
        """Blocks, and threads in each."""
        block = min(self.threads, MOST_THREADS)
        assert self.threads % block == 0
        return self.threads // block, block

    def _table(self, registers):
        rows = [[int(value) % (1 << bits) for value in values] for bits, values in registers.values()]
        return np.array(rows or [[0] * self.threads], np.uint64).reshape(-1, self.threads)

    def arrays(self):
        """Fresh arguments: the inputs, room for the outputs, the image and the memory."""
        image, memory = (np.zeros(16, np.uint8) if a is None else a.copy() for a in (self.image, self.memory))
        return [self._table(self.inputs), np.zeros((len(self.outputs) or 1, self.threads), np.uint64), image, memory]

    def expected(self):
        """The same four afterwards; None where the probe says nothing."""
        return [None, self._table(self.outputs), self.image_after, self.memory_after]

    def simulate(self):
        arrays, (grid, threads) = self.arrays(), self.shape()
        maps = [self.map.over(arrays[3])] if self.map else []
        sim.Module(HEADER + self.entry()).run(*arrays, *maps, grid=grid, threads=threads, check_global_races=True)
        return arrays

    def differences(self, actual, wanted):
        """A count, and a line for each of the first few."""
        lines, inputs = [], self._table(self.inputs)
        for row, thread in np.argwhere((actual[1] != wanted[1])[: len(self.outputs)]):
            got, want = int(actual[1][row, thread]), int(wanted[1][row, thread])
            if not (self.alike and self.alike(got, want)):
                given = " ".join(f"{r}={int(value):#x}" for r, value in zip(list(self.inputs)[:4], inputs[:, thread]))
                lines.append(f"thread {thread}, {given}: {list(self.outputs)[row]} is {got:#x}, not {want:#x}")
        for index, name in ((2, "shared"), (3, "global")):
            if self.expected()[index] is not None:
                got, want = (np.frombuffer(arrays[index].tobytes(), np.uint16) for arrays in (actual, wanted))
                lines += [f"{name} byte {2 * i} is {got[i]:#x}, not {want[i]:#x}" for i in np.flatnonzero(got != want)]
        spread = lines[:: max(len(lines) // MOST_EXAMPLES, 1)]
        return [f"{self.name}: {len(lines)} differences", *spread] if lines else []
