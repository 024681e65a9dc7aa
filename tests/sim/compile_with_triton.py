"""Prints Triton's PTX for kernels of benchmarks/kernels.py. Requests come as JSON on stdin; no GPU is needed."""

import json
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import kernels


def compile_one(kernel, signature, constants, aligned, options, capability):
    function = getattr(kernels, kernel)
    types = iter(signature)
    named = {name: "constexpr" if name in constants else next(types) for name in function.arg_names}
    variables = [index for index, name in enumerate(named) if name not in constants]
    hints = {(index,): [["tt.divisibility", 16]] for index, holds in zip(variables, aligned) if holds}
    source = ASTSource(function, named, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
    facts = compiled.metadata
    return {
        "ptx": compiled.asm["ptx"],
        "threads": 32 * facts.num_warps,
        "shared": facts.shared,
        "scratch": facts.global_scratch_size,
        "descriptors": facts.tensordesc_meta,
    }


for request in sys.stdin:
    print(json.dumps(compile_one(**json.loads(request))), flush=True)
