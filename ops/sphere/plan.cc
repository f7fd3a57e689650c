#include "ops/sphere/plan.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>

namespace tenon::sphere {
namespace {

// The nodes need more than a double: near a pole, a rounded cosine is a badly rounded angle.
using Wide = long double;
constexpr Wide kPi = 3.14159265358979323846264338327950288L;

struct Node {
  Wide cosine, weight;
};

// Finds a root of the Legendre polynomial of degree n by Newton's method.
Node GaussNode(int n, int index) {
  Wide x = 2 * index + 1 == n ? 0 : std::cos(kPi * (4 * index + 3) / (4 * n + 2));
  for (bool converged = false;;) {
    Wide value = x, previous = 1;
    for (int l = 2; l <= n; ++l) {
      const Wide next = ((2 * l - 1) * x * value - (l - 1) * previous) / l;
      previous = value;
      value = next;
    }
    const Wide sine_squared = (1 - x) * (1 + x);
    const Wide slope = n * (previous - x * value) / sine_squared;
    if (converged) return {x, 2 / (sine_squared * slope * slope)};
    x -= value / slope;
    converged = std::abs(value / slope) < 1e-14L;
  }
}

void FillRings(Plan& plan) {
  for (int ring = 0; ring < plan.rings; ++ring) {
    const Node node = GaussNode(plan.n, ring);
    plan.cosines[ring] = node.cosine;
    plan.areas[ring] = node.weight * kPi / plan.n;
    const Wide sine = std::sqrt((1 - node.cosine) * (1 + node.cosine));
    Wide value = 1 / std::sqrt(4 * kPi);
    for (int m = 0; m < plan.n && std::abs(value) > 1e-250L; ++m) {
      plan.sectoral[m * plan.padded_rings + ring] = value;
      value *= -sine * std::sqrt((2 * m + 3.0) / (2 * m + 2));  // With Condon and Shortley's sign.
    }
  }
}

void FillWaves(Plan& plan) {
  const int n = plan.n;
  std::vector<double> real(2 * n), imaginary(2 * n);
  for (int k = 0; k < 2 * n; ++k) {
    real[k] = std::cos(kPi * k / n);
    imaginary[k] = -std::sin(kPi * k / n);
  }
  for (int m = 0; m < n; ++m) {
    for (int j = 0; j < plan.longitudes; ++j) {
      for (int part = 0; part < 2; ++part) {
        const double value = (part ? imaginary : real)[m * j % (2 * n)];
        plan.waves[(part * n + m) * plan.longitudes + j] = value;
        plan.waves_by_longitude[((2 * part + m % 2) * plan.longitudes + j) * plan.rings + m / 2] =
            value;
      }
    }
  }
}

void FillRecurrence(Plan& plan) {
  for (int m = 0; m < plan.n; ++m) {
    double* factors = &plan.recurrence[2 * m * plan.n];
    for (int l = m + 1; l < plan.n; ++l) {
      factors += 2;
      factors[0] = std::sqrt((4.0 * l * l - 1) / (l * l - m * m));
      factors[1] = l == m + 1 ? 0 : factors[0] / factors[-2];
    }
  }
}

}  // namespace

Plan::Plan(int n)
    : n(n),
      rings((n + 1) / 2),
      padded_rings((rings + kRingGroup - 1) / kRingGroup * kRingGroup),
      longitudes(n / 2 + 1),
      cosines(padded_rings),
      areas(padded_rings),
      waves(2 * n * longitudes),
      waves_by_longitude(4 * longitudes * rings),
      sectoral(n * padded_rings),
      recurrence(2 * n * n) {
  FillRings(*this);
  FillWaves(*this);
  FillRecurrence(*this);
}

std::shared_ptr<const Plan> Plan::For(int n) {
  constexpr size_t kKept = 8;
  static std::mutex mutex;
  static auto& recent = *new std::list<std::shared_ptr<const Plan>>;
  std::lock_guard lock(mutex);
  const auto found = std::find_if(recent.begin(), recent.end(), [n](auto& p) { return p->n == n; });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
  } else {
    recent.push_front(std::make_shared<Plan>(n));
    if (recent.size() > kKept) recent.pop_back();
  }
  return recent.front();
}

}  // namespace tenon::sphere
