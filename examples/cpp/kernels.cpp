// A softmax and a matrix product, written in C++ and checked on each device that the command line names.
#include <tegula/tegula.h>

#include <cmath>
#include <cstdio>

namespace tl = tegula::language;
using tl::all, tl::none, tl::tensor;

namespace {

void softmax(tensor X, tensor Y, tensor n) {
  auto i = tl::arange(0, 1024);
  auto at = tl::program_id(0) * n + i;
  auto x = tl::load(X + at, i < n, -INFINITY);
  auto e = tl::exp(x - tl::max(x));
  tl::store(Y + at, e / tl::sum(e), i < n);
}

template <int BM, int BN, int BK>
void matmul(tensor A, tensor B, tensor C, tensor M, tensor N, tensor K) {
  auto m = tl::program_id(0) * BM + tl::arange(0, BM)(all, none);
  auto n = tl::program_id(1) * BN + tl::arange(0, BN)(none, all);
  auto acc = tl::zeros({BM, BN}, tl::float32);
  for (auto start : tl::range(0, K, BK)) {
    auto k = start + tl::arange(0, BK);
    auto a = tl::load(A + m * K + k(none, all), (m < M) & (k(none, all) < K));
    auto b = tl::load(B + k(all, none) * N + n, (k(all, none) < K) & (n < N));
    acc += tl::dot(a, b);
  }
  tl::store(C + m * N + n, acc, (m < M) & (n < N));
}

std::vector<float> smallIntegers(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = float(i * i % 251 % 9) - 4;
  return values;
}

bool softmaxIsRight(const char* device) {
  static const tegula::Kernel kernel("softmax", {"X", "Y", "n"}, softmax);
  const int rows = 5, n = 1000;
  const std::vector<float> x = smallIntegers(rows * n);
  std::vector<float> y(x.size());
  kernel.launch({rows}, {.device = device}, x, y, n);

  bool isRight = true;
  for (int row = 0; row < rows; ++row) {
    double total = 0;
    for (int i = row * n; i < (row + 1) * n; ++i) total += std::exp(x[i]);
    for (int i = row * n; i < (row + 1) * n; ++i) isRight &= std::abs(y[i] * total / std::exp(x[i]) - 1) < 1e-5;
  }
  return isRight;
}

bool matmulIsRight(const char* device) {
  static const tegula::Kernel kernel("matmul", {"A", "B", "C", "M", "N", "K"}, matmul<64, 64, 32>);
  const int m = 100, n = 80, k = 112;
  const std::vector<float> a = smallIntegers(m * k), b = smallIntegers(k * n);
  std::vector<float> c(m * n), expected(m * n);
  kernel.launch({tegula::cdiv(m, 64), tegula::cdiv(n, 64)}, {.device = device}, a, b, c, m, n, k);

  for (int at = 0; at < m * n; ++at) {
    for (int i = 0; i < k; ++i) expected[at] += a[at / n * k + i] * b[i * n + at % n];
  }
  return c == expected;
}

}  // namespace

int main(int count, char** devices) try {
  bool allAreRight = count > 1;
  for (const char* device : std::span(devices + 1, devices + count)) {
    const bool results[] = {softmaxIsRight(device), matmulIsRight(device)};
    std::printf("%s: softmax is %s, matmul is %s\n", device, results[0] ? "right" : "wrong",
                results[1] ? "right" : "wrong");
    allAreRight &= results[0] && results[1];
  }
  return allAreRight ? 0 : 1;
} catch (const tegula::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
