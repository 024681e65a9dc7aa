// Least squares on the logarithms of times and factors, by Levenberg and Marquardt's method.
//
// The fit scales the formula's own constants rather than add terms to it, so it holds for shapes unlike those that were
// timed. Only the order of a product's plans matters, so an error that all of them share counts for little.
#include "model/fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tegula::model {
namespace {

using Vector = std::vector<double>;

constexpr double kSharedErrorIgnored = 0.7;
constexpr double kOutlier = 0.05;  // larger errors count in proportion, and no longer by their square
constexpr double kPull = 0.02;     // of each logarithm towards 0
constexpr double kProbe = 1e-4;
constexpr int kMostSteps = 25;
constexpr double kLeastGain = 1e-3;

Factors factorsOf(Vector logs) {
  for (double& each : logs) each = std::exp(each);
  return logs;
}

Vector errorsOf(const Machine& machine, const Vector& logs, std::span<const Sample> samples) {
  const MatmulModel model(machine, factorsOf(logs));
  Vector errors;
  errors.reserve(samples.size());
  for (size_t begin = 0, end = 0; begin < samples.size(); begin = end) {
    double sum = 0;
    for (; end < samples.size() && samples[end].product == samples[begin].product; ++end) {
      sum +=
          errors.emplace_back(std::log(model.seconds(samples[end].product, samples[end].plan) / samples[end].seconds));
    }
    for (size_t i = begin; i < end; ++i) errors[i] -= kSharedErrorIgnored * sum / double(end - begin);
  }
  return errors;
}

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double lossOf(const Vector& errors, const Vector& logs) {
  double loss = kPull * dot(logs, logs);
  for (const double error : errors) {
    loss += std::abs(error) < kOutlier ? error * error : kOutlier * (2 * std::abs(error) - kOutlier);
  }
  return loss;
}

// Each row ends with its right-hand side. The matrix is positive definite, so no pivot is zero.
Vector solve(std::vector<Vector> rows, double damping) {
  const size_t size = rows.size();
  for (size_t i = 0; i < size; ++i) rows[i][i] *= 1 + damping;
  for (size_t pivot = 0; pivot < size; ++pivot) {
    for (size_t i = 0; i < size; ++i) {
      const double ratio = i == pivot ? 0 : rows[i][pivot] / rows[pivot][pivot];
      for (size_t j = pivot; j <= size; ++j) rows[i][j] -= ratio * rows[pivot][j];
    }
  }
  Vector solution(size);
  for (size_t i = 0; i < size; ++i) solution[i] = rows[i][size] / rows[i][i];
  return solution;
}

// Of the step that would be best if the errors were linear in the logarithms.
std::vector<Vector> normalEquations(const Machine& machine, const Vector& logs, const Vector& errors,
                                    std::span<const Sample> samples) {
  Vector weights, weighted;
  for (const double error : errors) {
    weights.push_back(std::sqrt(kOutlier / std::max(kOutlier, std::abs(error))));
    weighted.push_back(weights.back() * error);
  }
  std::vector<Vector> slopes, rows(logs.size());
  for (size_t i = 0; i < logs.size(); ++i) {
    Vector probed = logs;
    probed[i] += kProbe;
    Vector& slope = slopes.emplace_back(errorsOf(machine, probed, samples));
    for (size_t s = 0; s < slope.size(); ++s) slope[s] = (slope[s] - errors[s]) / kProbe * weights[s];
  }
  for (size_t i = 0; i < logs.size(); ++i) {
    for (const Vector& other : slopes) rows[i].push_back(dot(slopes[i], other));
    rows[i][i] += kPull;
    rows[i].push_back(-dot(slopes[i], weighted) - kPull * logs[i]);
  }
  return rows;
}

}  // namespace

Factors fit(const Machine& machine, std::span<const Sample> samples) {
  Vector logs(factorNames().size()), errors = errorsOf(machine, logs, samples);
  for (int step = 0; step < kMostSteps; ++step) {
    const std::vector<Vector> equations = normalEquations(machine, logs, errors, samples);
    const double before = lossOf(errors, logs);
    for (const double damping : {1e-4, 1e-2, 1.0, 1e2}) {
      Vector moved = solve(equations, damping);
      for (size_t i = 0; i < logs.size(); ++i) moved[i] = logs[i] + std::clamp(moved[i], -1.0, 1.0);
      Vector movedErrors = errorsOf(machine, moved, samples);
      if (!(lossOf(movedErrors, moved) < before)) continue;
      logs = std::move(moved);
      errors = std::move(movedErrors);
      break;
    }
    if (lossOf(errors, logs) >= before * (1 - kLeastGain)) break;
  }
  return factorsOf(logs);
}

}  // namespace tegula::model
