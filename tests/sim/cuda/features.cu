// Ordinary CUDA, for the parts of PTX that tile kernels seldom reach.
#include <assert.h>
#include <stdio.h>

#define KERNEL extern "C" __global__ void

__constant__ int kSquares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
__device__ int offset = 100;
__device__ int* offset_pointer = &offset;

// The library's slow paths bring calls, tables, local arrays and carries.
KERNEL maths(const double* x, double* wide, float* narrow) {
  const int i = threadIdx.x, n = blockDim.x;
  const double a = x[i];
  const float b = float(a);
  wide[i] = sin(a), wide[n + i] = pow(a, 0.37), wide[2 * n + i] = log(a), wide[3 * n + i] = atan(a);
  narrow[i] = tanf(b), narrow[n + i] = powf(b, 0.37f), narrow[2 * n + i] = log1pf(b), narrow[3 * n + i] = cbrtf(b);
}

struct Walk {
  int steps;
  long long peak;
};

__device__ __noinline__ Walk collatz(long long n) {
  Walk walk{0, n};
  for (; n != 1; ++walk.steps) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    walk.peak = max(walk.peak, n);
  }
  return walk;
}

// Lanes part in a loop and at two call sites, and meet again at the shuffle.
KERNEL diverge(long long* out) {
  const int i = threadIdx.x;
  const long long own = i % 3 ? collatz(i + 1).steps : collatz(i + 2).peak;
  out[i] = __shfl_xor_sync(~0u, own, 1);
}

__device__ __noinline__ int read_anywhere(const int* pointer, int index) { return pointer[index]; }

KERNEL spaces(const int* in, int* out) {
  __shared__ int reversed[64];
  const int i = threadIdx.x;
  int own[8];
  for (int k = 0; k < 8; ++k) own[k] = in[i] * k;
  reversed[63 - i] = in[i];
  const int odd = __syncthreads_count(in[i] % 2);
  out[i] = read_anywhere(own, i % 8) + read_anywhere(reversed, i) + read_anywhere(in, 0) + kSquares[i % 8] +
           *offset_pointer + odd;
}

KERNEL talk(int limit) {
  printf("%s %3d|%-6.2f|%llx|%c 100%%\n", "lane", threadIdx.x, threadIdx.x / 4.0, 1ull << 40, 'a' + threadIdx.x);
  assert(threadIdx.x < limit);
}

// Every thread takes the lock in turn, so lanes of one warp wait for each other too.
KERNEL count_under_lock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each block waits for the one after it.
KERNEL chain(volatile int* values) {
  if (threadIdx.x == 0) {
    while (values[blockIdx.x + 1] == 0) continue;
  }
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) values[blockIdx.x] = values[blockIdx.x + 1] + 1;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL recurse(int* out) { *out = fibonacci(*out); }
