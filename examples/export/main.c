// Runs the exported matmul of examples/demo.py with only the CUDA driver, checks it, and times it.
//
//   tegula compile examples/demo.py:matmul --export --grid 'cdiv(M, BM), cdiv(N, BN)' -o out
//       -s '*bf16:16, *bf16:16, *bf16:16, i32:16, i32:16, i32:16, BM=128, BN=256, BK=64, num_warps=8'
//   cc -O2 -I out -I /usr/local/cuda/include examples/export/main.c out/matmul.c -lcuda -o matmul
//   ./matmul 4096 4096 4096 100
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "matmul.h"

#define CHECK(call) check(call, #call)

typedef uint16_t bf16;

static void check(CUresult result, const char* call) {
  const char* cause = "";
  if (result == CUDA_SUCCESS) return;
  cuGetErrorString(result, &cause);
  fprintf(stderr, "%s: %s\n", call, cause);
  exit(2);
}

static bf16 rounded(int number) {
  const float wide = (float)number;
  uint32_t bits;
  memcpy(&bits, &wide, sizeof bits);
  return (bf16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// A small integer for each index, so that the sums are exact in any order.
static int element(size_t index, uint32_t seed) {
  const uint32_t mixed = ((uint32_t)index + seed) * 2654435761u;
  return (int)((mixed ^ mixed >> 15) * 2246822519u >> 29) - 4;
}

static CUdeviceptr upload(size_t count, uint32_t seed) {
  CUdeviceptr array;
  bf16* values = (bf16*)malloc(count * sizeof(bf16));
  for (size_t i = 0; i < count; ++i) values[i] = rounded(element(i, seed));
  CHECK(cuMemAlloc(&array, count * sizeof(bf16)));
  CHECK(cuMemcpyHtoD(array, values, count * sizeof(bf16)));
  free(values);
  return array;
}

// Of a large product, it looks at a sample.
static size_t count_wrong(CUdeviceptr c, size_t m, size_t n, size_t k) {
  size_t wrong = 0;
  bf16* values = (bf16*)malloc(m * n * sizeof(bf16));
  CHECK(cuMemcpyDtoH(values, c, m * n * sizeof(bf16)));
  for (size_t at = 0; at < m * n; at += m * n * k / 50000000 | 1) {
    int sum = 0;
    for (size_t i = 0; i < k; ++i) sum += element(at / n * k + i, 1) * element(i * n + at % n, 1u << 30);
    wrong += values[at] != rounded(sum);
  }
  free(values);
  return wrong;
}

static double microseconds(void) {
  struct timespec now;
  CHECK(cuCtxSynchronize());
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(int count, char** words) {
  if (count != 5) return fprintf(stderr, "usage: %s M N K LAUNCHES_TO_TIME\n", words[0]), 2;
  const int m = atoi(words[1]), n = atoi(words[2]), k = atoi(words[3]), launches = atoi(words[4]);
  CUdevice device;
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  const CUdeviceptr a = upload((size_t)m * k, 1), b = upload((size_t)k * n, 1u << 30), c = upload((size_t)m * n, 0);

  matmul_kernel kernel;
  CHECK(matmul_load(&kernel));
  CHECK(matmul_launch(&kernel, NULL, a, b, c, m, n, k));
  const size_t wrong = count_wrong(c, m, n, k);
  printf("variant %s, %zu wrong\n", matmul_variant(&kernel, a, b, c, m, n, k), wrong);

  for (int round = 0; round < 5 && launches > 0; ++round) {
    const double start = microseconds();
    for (int i = 0; i < launches; ++i) CHECK(matmul_launch(&kernel, NULL, a, b, c, m, n, k));
    printf("%.2f us a launch\n", (microseconds() - start) / launches);
  }
  matmul_unload(&kernel);
  return wrong > 0;
}
