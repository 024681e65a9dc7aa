"""Runs probes on the first GPU, through the driver alone.

A fault spoils a CUDA context for good, so probes run in a worker process, which is replaced after any error.
"""

import ctypes
import functools
import multiprocessing
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

from tests.sim.probes.probe import HEADER

SECONDS_PER_PROBE = 60
JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 5, 6
COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = 75, 76
SWIZZLE_MODES = {0: 0, 32: 1, 64: 2, 128: 3}
SIGNATURES = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadDataEx": [POINTER(c_void_p), c_char_p, c_uint, c_void_p, c_void_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuModuleUnload": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuTensorMapEncodeTiled": [c_void_p, c_int, c_uint, *[c_void_p] * 5, *[c_int] * 4],
}


class Driver:
    def __init__(self):
        self.library, self.device, context = ctypes.CDLL("libcuda.so.1"), c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), self.device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        function = getattr(self.library, name)
        function.argtypes = SIGNATURES[name]
        if status := function(*arguments):
            text = c_char_p()
            self.library.cuGetErrorName(status, byref(text))
            raise RuntimeError(f"{name} gave error {status}, {text.value}")

    def load(self, ptx):
        module, log = c_void_p(), ctypes.create_string_buffer(4096)
        options = (c_int * 2)(JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_uint64 * 2)(ctypes.addressof(log), len(log) - 1)
        try:
            self.call("cuModuleLoadDataEx", byref(module), ptx.encode(), 2, options, values)
        except RuntimeError as error:
            raise RuntimeError(f"{error}: {log.value.decode(errors='replace')}") from None
        return module

    def upload(self, array):
        pointer = c_uint64()
        self.call("cuMemAlloc_v2", byref(pointer), array.nbytes)
        self.call("cuMemcpyHtoD_v2", pointer, array.ctypes.data, array.nbytes)
        return pointer

    def encode(self, address, base, element, extents, strides, box, swizzle, fill_with_nan):
        sizes = [(c_uint64 * 5)(*extents), (c_uint64 * 5)(*strides), (c_uint * 5)(*box), (c_uint * 5)(*[1] * 5)]
        modes = [0, SWIZZLE_MODES[swizzle], 0, int(fill_with_nan)]
        self.call("cuTensorMapEncodeTiled", address, element, len(extents), base, *sizes, *modes)


driver = functools.cache(Driver)


def capability():
    values = [c_int(), c_int()]
    for value, attribute in zip(values, (COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR)):
        driver().call("cuDeviceGetAttribute", byref(value), attribute, driver().device)
    return tuple(value.value for value in values)


def launch(ptx, grid, threads, arrays, tensor_map):
    cuda, function = driver(), c_void_p()
    module = cuda.load(ptx)
    cuda.call("cuModuleGetFunction", byref(function), module, b"probe")
    pointers = [cuda.upload(array) for array in arrays]
    parameters, room = [ctypes.addressof(pointer) for pointer in pointers], ctypes.create_string_buffer(256)
    if tensor_map:
        parameters.append(-(-ctypes.addressof(room) // 128) * 128)
        cuda.encode(parameters[-1], pointers[-1].value, *tensor_map)
    cuda.call("cuLaunchKernel", function, grid, 1, 1, threads, 1, 1, 0, None, (c_void_p * 5)(*parameters), None)
    cuda.call("cuCtxSynchronize")
    for array, pointer in zip(arrays, pointers):
        cuda.call("cuMemcpyDtoH_v2", array.ctypes.data, pointer, array.nbytes)
        cuda.call("cuMemFree_v2", pointer)
    cuda.call("cuModuleUnload", module)
    return arrays


class Gpu:
    def __init__(self):
        self.worker = None

    def close(self):
        if self.worker:
            self.worker.terminate()
        self.worker = None

    def ask(self, function, *arguments):
        self.worker = self.worker or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self.worker.apply_async(function, arguments).get(SECONDS_PER_PROBE)
        except Exception:
            self.close()
            raise

    def run(self, probe):
        arrays, fields = probe.arrays(), None
        if probe.map:
            made = probe.map.over(arrays[-1])
            sizes = (made.array.shape[::-1], made.array.strides[-2::-1], made.box[::-1])
            fields = (made.element, *sizes, made.swizzle, made.fill_with_nan)
        return self.ask(launch, HEADER + probe.entry(), *probe.shape(), arrays, fields)
