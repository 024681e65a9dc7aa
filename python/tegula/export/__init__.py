"""Turns a kernel into a C header and source that need only the CUDA driver. docs/export.md describes them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import tegula
from tegula.core.functions import DeviceFunction
from tegula.export.interface import Grid, Parameter
from tegula.export.names import c_name, check_prefix, file_stem, hidden_header, load_declarator
from tegula.export.tables import Tables, braced
from tegula.frontend import Constant
from tegula.runtime.caller import usage_error
from tegula.runtime.signatures import Specialization, specialize

FORMAT = 1
ORIGIN = "exported by Tegula"
_LESSER = {
    "guard-lines": "unaligned",
    **{kind: f"without_{kind}" for kind in ("guard-scales", "guard-overlaps", "store-by-tma")},
}
EVALUATOR = Path(__file__).with_name("evaluator.h")  # in a checkout, a link to the runtime's own
LAUNCHER = Path(__file__).with_name("launcher.c")

_HEADER = """\
// {origin}
//
{description}
{hidden_header}#ifndef TEGULA_EXPORT_{name}_H
#define TEGULA_EXPORT_{name}_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define {macro}_EXPORT_FORMAT {format}

#ifdef __cplusplus
extern "C" {{
#endif

// The kernel, as loaded in one context. Its fields are private.
typedef struct {name}_kernel {{
  CUcontext context;
  CUmodule modules[{count}];
  CUfunction functions[{count}];
  int multiprocessors, driver_version;
}} {name}_kernel;

// Loads it in the current context. Gives CUDA_ERROR_NO_BINARY_FOR_GPU where no target suits the GPU, or the driver
// is too old.
CUresult {load}({name}_kernel* kernel);
void {name}_unload({name}_kernel* kernel);

// Launches the first variant whose signature and guards hold, without waiting. Any number of threads may call it. Gives
// CUDA_ERROR_INVALID_VALUE where the arguments fit no signature, or the grid no GPU.
CUresult {name}_launch(const {name}_kernel* kernel, CUstream stream{declared});

// The name of the variant that such a launch takes, or NULL for none.
const char* {name}_variant(const {name}_kernel* kernel{declared});

#ifdef __cplusplus
}}
#endif

#endif
"""

_SOURCE = """\
// {origin}
#include "{header}"

#include <string.h>

#if {macro}_EXPORT_FORMAT != {format}
#error "{header} comes from an export of another format"
#endif

typedef {name}_kernel tg_handle;
enum {{ {sizes} }};

{evaluator}
{launcher}
// The variants.

{definitions}

CUresult {load}({name}_kernel* kernel) {{ return tg_open(kernel, {variants}); }}
void {name}_unload({name}_kernel* kernel) {{ tg_close(kernel); }}

CUresult {name}_launch(const {name}_kernel* kernel, CUstream stream{parameters}) {{
{packing}
  return tg_run(kernel, {variants}, stream, tg_arguments);
}}

const char* {name}_variant(const {name}_kernel* kernel{parameters}) {{
  tg_call tg_chosen;
{packing}
  return tg_choose(kernel, {variants}, tg_arguments, &tg_chosen) ? {variants}[tg_chosen.variant].name : NULL;
}}
"""


class Export(NamedTuple):
    header: str
    source: str
    variants: list[str]
    stem: str  # the source includes the header as `stem`.h


def _builds_maps(record: dict[str, Any]) -> bool:
    return "tensormap.replace." in record["ptx"]


def _variants_of(specialization: Specialization) -> list[tuple[str, dict[str, Any]]]:
    """Those that a launch may take, in the order in which it tries them.

    An export cannot compile later, so it has one for each kind of guard that launches often fail, and then the safest.
    It may meet a driver that cannot assemble code which builds tensor maps, so such code is never the last.
    """
    first = specialization.record()
    fast = first["plan"]
    guarded = {each["choice"].partition(":")[0] for each in fast["protects"] + fast["maps"]}
    names = ["fast", *(name for kind, name in _LESSER.items() if kind in guarded)]
    names += ["without_build-maps"] * _builds_maps(first)
    names += ["without_maps"] * bool(fast["maps"] or fast["resident_blocks"]) + ["plain"]
    found = []
    for name in names:
        found.append((name, record := specialization.record(name)))
        if not record["plan"]["guards"] and not record["plan"]["maps"] and not _builds_maps(record):
            break
    crowded = [f"plain@{count}" for count in range(2, found[0][1]["most_resident_programs"] + 1) if fast["waits"]]
    return [(name, specialization.record(name)) for name in crowded] + found


def _check_alike(specializations: list[Specialization], grids: list[Grid], has_own_grid: bool) -> None:
    def declared(grid: Grid) -> list[tuple[str, str]]:
        return [(parameter.name, parameter.type_name) for parameter in grid.parameters]

    def constants(specialization: Specialization) -> list[Any]:
        return [argument for argument in specialization.arguments.values() if isinstance(argument, Constant)]

    first = specializations[0]
    for other, grid in zip(specializations, grids):
        if declared(grid) != declared(grids[0]):
            raise usage_error(
                f"'{first.signature}' and '{other.signature}' differ in their types, so one function cannot take both",
                "export each by itself, with --name",
            )
        if not has_own_grid and constants(other) != constants(first):
            raise usage_error(
                f"'{first.signature}' and '{other.signature}' differ in their constants, so their grids may differ",
                "say how to compute the grid, as in --grid 'cdiv(n, BLOCK)'",
            )


def _packing(parameters: list[Parameter]) -> str:
    """The statements that put each argument in a word. A float keeps its bits."""
    floats = [i for i, parameter in enumerate(parameters) if parameter.c_type in ("float", "double")]
    words = braced("0" if i in floats else f"(uint64_t)tg_{i}" for i in range(len(parameters)))
    copies = [f"  memcpy(&tg_arguments[{i}], &tg_{i}, sizeof tg_{i});" for i in floats]
    return "\n".join([f"  uint64_t tg_arguments[] = {words};", *copies])


def _quoted(text: str) -> str:
    """The user's words, so that they stay within a comment."""
    return f"`{' '.join(text.split())}`"


def origin_of(kernel: DeviceFunction) -> str:
    """How both files begin."""
    return f"The kernel {_quoted(kernel.__name__)}, {ORIGIN}"


def export(
    kernel: DeviceFunction, signatures: list[str], targets: list[str], grid: str | None = None, name: str | None = None
) -> Export:
    """`name` begins the C identifiers."""
    name = name or c_name(kernel.__name__)
    check_prefix(name)
    numbered = [(i, specialize(kernel, each, target)) for target in targets for i, each in enumerate(signatures)]
    tables, grids, rows, labels = Tables(), [], [], []
    for number, specialization in numbered:
        grids.append(Grid(grid, specialization.arguments))
        promises = tables.integers("divisors", [parameter.divisor for parameter in grids[-1].passed])
        fields = braced([promises, tables.terms(grids[-1].terms), braced(grids[-1].extents)])
        signature = tables.define("tg_signature", "signature", fields)
        for variant, record in _variants_of(specialization):
            labels.append(f"{record['target']['name']}/{number}/{record['variant']}")
            rows.append(tables.variant(labels[-1], record, specialization.native.cubin(variant), signature))
    _check_alike([specialization for _, specialization in numbered], grids, grid is not None)

    parameters = grids[0].parameters
    description = [f"signature {i}: {_quoted(each)}" for i, each in enumerate(signatures)]
    description += [f"grid: {_quoted(grids[0].text)}", f"variants: {', '.join(labels)}"]
    sizes = {"ARGUMENT_COUNT": len(parameters), "VARIANT_COUNT": len(rows)}
    sizes |= {"MOST_TERMS": tables.most_terms, "MOST_MAPS": tables.most_maps}
    parts = {
        "origin": f"{origin_of(kernel)} {tegula.__version__}. Link with -lcuda.",
        "description": "\n".join(f"// {line}" for line in description),
        "name": name,
        "macro": name.upper(),
        "load": load_declarator(name),
        "header": f"{file_stem(name)}.h",
        "hidden_header": hidden_header(name),
        "format": FORMAT,
        "count": len(rows),
        "sizes": ", ".join(f"TG_{key} = {size}" for key, size in sizes.items()),
        "declared": "".join(f", {parameter.c_type} /* {parameter.name} */" for parameter in parameters),
        "parameters": "".join(f", {parameter.c_type} tg_{i}" for i, parameter in enumerate(parameters)),
        "packing": _packing(parameters),
        "evaluator": EVALUATOR.read_text(),
        "launcher": LAUNCHER.read_text(),
        "variants": tables.array("tg_candidate", "variants", rows),
        "definitions": "\n".join(tables.definitions),
    }
    return Export(_HEADER.format(**parts), _SOURCE.format(**parts), labels, file_stem(name))
