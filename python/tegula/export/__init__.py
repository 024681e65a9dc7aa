"""Turns a kernel into a C header and source that need only the CUDA driver. docs/export.md describes them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import tegula
from tegula import _core
from tegula.export.interface import Grid, Parameter, c_name, parameters_of
from tegula.export.tables import Tables, braced
from tegula.frontend import Constant
from tegula.frontend.function import DeviceFunction
from tegula.runtime.caller import usage_error
from tegula.runtime.signatures import Specialization, specialize

FORMAT = 1
ORIGIN = "exported by Tegula"
LAUNCHER = Path(__file__).with_name("launcher.c")

_HEADER = """\
// {origin}
//
{description}
#ifndef {macro}_TEGULA_H
#define {macro}_TEGULA_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define {macro}_EXPORT_FORMAT {format}

#ifdef __cplusplus
extern "C" {{
#endif

// The kernel, as loaded in one context. Its fields are private.
typedef struct {name}_kernel {{
  CUmodule modules[{count}];
  CUfunction functions[{count}];
  int multiprocessors, driver_version;
}} {name}_kernel;

// Loads it in the current context. Gives CUDA_ERROR_NO_BINARY_FOR_GPU where no target suits the GPU.
CUresult {name}_load({name}_kernel* kernel);
void {name}_unload({name}_kernel* kernel);

// Launches the first variant whose signature and guards hold, without waiting. Any number of threads may call it. Gives
// CUDA_ERROR_INVALID_VALUE where the arguments fit no signature, or the grid no GPU.
CUresult {name}_launch(const {name}_kernel* kernel, CUstream stream{parameters});

// The name of the variant that such a launch takes, or NULL for none.
const char* {name}_variant(const {name}_kernel* kernel{parameters});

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

typedef {name}_kernel tg_kernel;
enum {{ {sizes} }};

{launcher}
// The variants.

{definitions}

CUresult {name}_load({name}_kernel* kernel) {{ return tg_load(kernel, {variants}); }}
void {name}_unload({name}_kernel* kernel) {{ tg_unload(kernel); }}

CUresult {name}_launch(const {name}_kernel* kernel, CUstream stream{parameters}) {{
{packing}
  return tg_launch(kernel, {variants}, stream, tg_arguments);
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


def _variants_of(specialization: Specialization) -> list[tuple[_core.Variant, dict[str, Any]]]:
    """Those that a launch may take, in the order in which it tries them."""
    found, fast = [], specialization.record()["plan"]
    for variant in _core.Variant:
        if variant is _core.Variant.WITHOUT_MAPS and not (fast["maps"] or fast["resident_blocks"]):
            continue
        record = specialization.record(variant)
        if variant is _core.Variant.UNALIGNED and record["plan"]["guards"] == fast["guards"]:
            continue
        found.append((variant, record))
        if not record["plan"]["guards"] and not record["plan"]["maps"]:
            break
    return found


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


def _packing(parameters: list[Parameter], names: list[str]) -> str:
    """The statements that put each argument in a word. A float keeps its bits."""
    floats = [i for i, parameter in enumerate(parameters) if parameter.c_type in ("float", "double")]
    words = braced("0" if i in floats else f"(uint64_t){name}" for i, name in enumerate(names))
    copies = [f"  memcpy(&tg_arguments[{i}], &{names[i]}, sizeof {names[i]});" for i in floats]
    return "\n".join([f"  uint64_t tg_arguments[] = {words};", *copies])


def _quoted(text: str) -> str:
    """The user's words, so that they stay within a comment."""
    return f"`{' '.join(text.split())}`"


def export(
    kernel: DeviceFunction, signatures: list[str], targets: list[str], grid: str | None = None, name: str | None = None
) -> Export:
    """`name` begins the C identifiers, and the source includes the header as `name`.h."""
    name = name or c_name(kernel.__name__, [])
    if not (name.isascii() and name.isidentifier()) or name.lower() == "tg":
        raise usage_error(f"`{name}` cannot begin the names of C functions", "choose another with --name")
    numbered = [(i, specialize(kernel, each, target)) for target in targets for i, each in enumerate(signatures)]
    grid_text = grid or "grid_x, grid_y, grid_z"
    tables, grids, rows, labels = Tables(), [], [], []
    for number, specialization in numbered:
        passed = [each for item in specialization.arguments.items() for each in parameters_of(*item)]
        grids.append(Grid(grid_text, passed, specialization.arguments))
        promises = tables.integers("divisors", [parameter.divisor for parameter in passed])
        fields = braced([promises, tables.terms(grids[-1].terms), braced(grids[-1].extents)])
        signature = tables.define("tg_signature", "signature", fields)
        for variant, record in _variants_of(specialization):
            labels.append(f"{record['target']['name']}/{number}/{record['variant']}")
            rows.append(tables.variant(labels[-1], record, specialization.native.cubin(variant), signature))
    _check_alike([specialization for _, specialization in numbered], grids, grid is not None)

    parameters, names = grids[0].parameters, list[str]()
    for parameter in parameters:
        names.append(c_name(parameter.name, names))
    description = [f"signature {i}: {_quoted(each)}" for i, each in enumerate(signatures)]
    description += [f"grid: {_quoted(grid_text)}", f"variants: {', '.join(labels)}"]
    sizes = {"ARGUMENT_COUNT": len(names), "VARIANT_COUNT": len(rows)}
    sizes |= {"MOST_TERMS": tables.most_terms, "MOST_MAPS": tables.most_maps}
    parts = {
        "origin": f"The kernel {_quoted(kernel.__name__)}, {ORIGIN} {tegula.__version__}. Link with -lcuda.",
        "description": "\n".join(f"// {line}" for line in description),
        "name": name,
        "macro": name.upper(),
        "header": f"{name}.h",
        "format": FORMAT,
        "count": len(rows),
        "sizes": ", ".join(f"TG_{key} = {size}" for key, size in sizes.items()),
        "parameters": "".join(f", {parameter.c_type} {each}" for parameter, each in zip(parameters, names)),
        "packing": _packing(parameters, names),
        "launcher": LAUNCHER.read_text(),
        "variants": tables.array("tg_variant", "variants", rows),
        "definitions": "\n".join(tables.definitions),
    }
    return Export(_HEADER.format(**parts), _SOURCE.format(**parts), labels)
