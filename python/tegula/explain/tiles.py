"""What happens to tiles on the chip: dots, and moves between threads."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tegula.explain.program import DOTS, LOOPS, Line, Op, Program, Remark, Value, ops_after, ops_before

_INSTRUCTION = re.compile(r"\b(?:wgmma\.mma_async|mma\.sync|tcgen05\.mma)\S*")
_DEPTH_BYTES = 32  # of one tensor-core instruction
_GROUP_ROWS, _GROUP_WARPS = 64, 4

# The ops that ask for a layout, as a sentence calls them.
_ANCHORS = {
    **dict.fromkeys(("load", "read_shared"), "load"),
    **dict.fromkeys(("store", "copy_out"), "store"),
    **dict.fromkeys(("atomic", "atomic_cas"), "atomic"),
    **dict.fromkeys(DOTS, "dot"),
    **dict.fromkeys(LOOPS, "loop"),
    "reduce": "reduction",
    "scan": "scan",
}


def _is_anchor(op: Op) -> bool:
    return op.name in _ANCHORS


def _without_tensor_cores(program: Program, dot: Op) -> Remark:
    written = next((op for op in program.tile.named("dot") if op.places == dot.places), dot)
    a = written.operands[0]
    text = f"multiplies {a} by FMA, without tensor cores"
    if a.dtype == "f64":
        return Remark(dot.line, text)
    if a.dtype == "f32" and not written.attrs.get("tf32"):
        advice = 'use input_precision="tf32x3", which is nearly as exact, or "tf32"'
        return Remark(dot.line, f"{text}: they cannot give IEEE products of f32", advice)
    if a.shape[-1] * a.bytes < _DEPTH_BYTES:
        return Remark(dot.line, f"{text}: K is only {a.shape[-1]}", f"make K at least {_DEPTH_BYTES // a.bytes}")
    return Remark(dot.line, f"{text}: those of {program.target['name']} lack this type", "use float16")


def _dots(program: Program) -> Iterator[Remark]:
    instructions: dict[Line | None, dict[str, None]] = {}
    for text, line in program.ptx_lines:
        if match := _INSTRUCTION.search(text):
            instructions.setdefault(line, {})[match[0].replace(".sync.aligned", "").replace(".row.col", "")] = None
    for dot in program.sched.named(*DOTS):
        if dot.name == "dot_scalar":
            yield _without_tensor_cores(program, dot)
            continue
        text = f"multiplies on tensor cores, by {' and '.join(instructions.get(dot.line, ['an instruction']))}"
        if dot.name == "dot_async" or not program.target["has_warpgroup_mma"] or not program.is_repeated(dot):
            yield Remark(dot.line, text)
        else:
            advice = f"wgmma needs a result of two axes with at least {_GROUP_ROWS} rows, and {_GROUP_WARPS} warps"
            yield Remark(dot.line, f"{text}, which is slower than wgmma", advice)


def _conversion_advice(source: str | None, sink: str | None, is_transposed: bool) -> str:
    if source == "dot" and sink == "dot":
        return (
            "compute the first product transposed"
            if is_transposed
            else "give both dots as many rows, at least 16 a warp"
        )
    if source == "load" and sink in ("store", "load", "atomic"):
        return "they run along different axes: give both arrays the same contiguous axis, or drop the transpose"
    if is_transposed:
        return "avoid the transpose: load or compute the tile in the order in which it is used"
    return "keep the tile's shape between the two, or move this out of the loop"


def _end(program: Program, ops: list[Op], tile: Value) -> Op | None:
    """The nearest that asks for the tile's layout. A loop does that only for the sake of a dot, where it has one."""
    end = next(filter(_is_anchor, ops), None)
    dots = [dot for dot in program.sched.named(*DOTS) if any(loop is end for loop in dot.ancestors())]
    return next((dot for dot in dots if dot.results[0].lanes == tile.lanes), end)


def _conversion(program: Program, convert: Op) -> Remark:
    before = list(ops_before(convert.operands[0], _is_anchor))
    after = list(ops_after(convert.results[0], _is_anchor))
    ends = [_end(program, before, convert.operands[0]), _end(program, after, convert.results[0])]
    source, sink = (_ANCHORS[op.name] if op else None for op in ends)
    way = "through shared memory" if convert.facts["through_shared"] else "within each warp"
    text = f"converts the layout of {convert.results[0]} {way}, in about {convert.facts['cost']} cycles"
    text += " each iteration" * program.is_repeated(convert)
    if ends[0] and ends[1]:
        first, second = (op.line.seen_from(convert.line) for op in (ends[0], ends[1]))
        text += f": the {source} of {first} gives one layout, and the {sink} of {second} needs another"
    # A dot's result has to leave its layout once, and a vector costs little.
    is_after_loop = ends[0] is not None and ends[0].parent is not convert.parent
    is_usual = source == "dot" and (is_after_loop or not program.is_repeated(convert))
    if not convert.facts["through_shared"] or is_usual or sum(extent > 1 for extent in convert.results[0].shape) < 2:
        return Remark(convert.line, text)
    is_transposed = any(op.name == "permute" for op in before + after)
    return Remark(convert.line, text, _conversion_advice(source, sink, is_transposed))


def _staging(program: Program, write: Op) -> Remark:
    tile = write.operands[1]
    text = f"writes {tile} from registers to shared memory, where it is read"
    is_computed = any(op.name in DOTS for op in ops_before(tile, _is_anchor))
    if not (is_computed and program.is_repeated(write)):
        return Remark(write.line, text)
    advice = "a computed tile stays in registers only as a dot's first operand, untransposed: transpose the product"
    return Remark(write.line, f"{text}, each iteration", advice)


def remarks(program: Program) -> Iterator[Remark]:
    yield from _dots(program)
    for op in program.sched.ops:
        if op.name == "convert":
            yield _conversion(program, op)
        elif op.name == "write_shared":
            yield _staging(program, op)
        elif op.name in ("reduce", "scan"):
            way = "across warps, through shared memory" if "scratch" in op.attrs else "within each warp"
            yield Remark(op.line, f"{op.name}s {op.operands[0]} {way}")
