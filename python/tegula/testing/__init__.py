"""Timing kernels, and reporting on them."""

from tegula.testing.hardware import get_dram_gbps, get_max_simd_tflops, get_max_tensorcore_tflops, nvsmi
from tegula.testing.reports import Benchmark, Mark, assert_close, perf_report
from tegula.testing.timing import do_bench, do_bench_cudagraph

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
]
