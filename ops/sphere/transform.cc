// Both stages are matrix products on one octant of the grid. Along the rings an FFT would need
// fewer operations, but after folding the product costs only twice the Legendre stage, runs near
// the processor's peak, and is as fast for a prime number of rings as for a power of two.

#include "ops/sphere/transform.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace tenon::sphere {
namespace {

constexpr int kLine = 8;  // Doubles in a cache line.

// Enough fields to repay computing the Legendre functions, and at lmax 127 about an L2 cache full.
constexpr int kFieldsPerWorker = 4;
// A block's spectra take 16 n^2 bytes for each field, so this bounds them at 128 MiB.
constexpr int64_t kMostPointsInBlock = 8 << 20;
// In units of n^3. About 50 µs, which repays waking a thread for each stage.
constexpr double kWorkPerWorker = 1 << 19;

int64_t WholeLines(int64_t doubles) { return (doubles + kLine - 1) / kLine * kLine; }

// How many of `first`, `first + 2`, ... are below `count`.
int EveryOther(int first, int count) { return (count - first + 1) / 2; }

// A group of rings, folded: [hemispheres odd][m odd][real, imaginary][longitude][ring].
class Folded {
 public:
  Folded(const Plan& plan, double* memory) : part_(plan.longitudes * kRingGroup), data_(memory) {}

  static int64_t Size(const Plan& plan) { return 8 * plan.longitudes * kRingGroup; }
  Rows Part(int odd, int m_odd, int imaginary) const {
    return {data_ + (4 * odd + 2 * m_odd + imaginary) * part_, kRingGroup};
  }

 private:
  int64_t part_;
  double* data_;
};

// The longitude j, and its images: negated, opposite, and both.
struct Images {
  Images(int n, int j) : same(j), negated(j ? 2 * n - j : 0), opposite(n + j), both(n - j) {}
  int same, negated, opposite, both;
};

// A point on a plane of symmetry is its own image, and must not count twice.
double Share(bool on_plane) { return on_plane ? 0.5 : 1; }

template <typename T>
void Fold(const Plan& plan, const T* field, int first_ring, bool weighted, Folded out) {
  const int n = plan.n, rings = std::min(kRingGroup, plan.rings - first_ring);
  if (rings < kRingGroup) std::fill_n(out.Part(0, 0, 0).data, Folded::Size(plan), 0.0);
  for (int r = 0; r < rings; ++r) {
    const int ring = first_ring + r;
    const T *north = field + 2 * n * ring, *south = field + 2 * n * (n - 1 - ring);
    const double ring_weight = (weighted ? plan.areas[ring] : 1) * Share(north == south);
    for (int j = 0; j < plan.longitudes; ++j) {
      const Images at(n, j);
      const double weight = ring_weight * Share(j == 0 || 2 * j == n);
      const auto fold = [&](int odd, auto join) {
        const double a = join(north[at.same], south[at.same]);
        const double b = join(north[at.negated], south[at.negated]);
        const double c = join(north[at.opposite], south[at.opposite]);
        const double d = join(north[at.both], south[at.both]);
        out.Part(odd, 0, 0)[j][r] = weight * ((a + b) + (c + d));
        out.Part(odd, 1, 0)[j][r] = weight * ((a + b) - (c + d));
        out.Part(odd, 0, 1)[j][r] = weight * ((a - b) + (c - d));
        out.Part(odd, 1, 1)[j][r] = weight * ((a - b) - (c - d));
      };
      fold(0, std::plus<double>());
      fold(1, std::minus<double>());
    }
  }
}

template <typename T>
void Unfold(const Plan& plan, Folded in, int first_ring, bool weighted, T* field) {
  const int n = plan.n, rings = std::min(kRingGroup, plan.rings - first_ring);
  for (int r = 0; r < rings; ++r) {
    const int ring = first_ring + r;
    const double weight = weighted ? plan.areas[ring] : 1;
    for (int j = 0; j < plan.longitudes; ++j) {
      const Images at(n, j);
      const auto unfold = [&](T* out, auto join) {
        const double a = join(in.Part(0, 0, 0)[j][r], in.Part(1, 0, 0)[j][r]);
        const double b = join(in.Part(0, 1, 0)[j][r], in.Part(1, 1, 0)[j][r]);
        const double c = join(in.Part(0, 0, 1)[j][r], in.Part(1, 0, 1)[j][r]);
        const double d = join(in.Part(0, 1, 1)[j][r], in.Part(1, 1, 1)[j][r]);
        out[at.same] = weight * ((a + b) + (c + d));
        out[at.negated] = weight * ((a + b) - (c + d));
        out[at.opposite] = weight * ((a - b) + (c - d));
        out[at.both] = weight * ((a - b) - (c - d));
      };
      unfold(field + 2 * n * ring, std::plus<double>());
      unfold(field + 2 * n * (n - 1 - ring), std::minus<double>());
    }
  }
}

// Calls `body(hemispheres odd, m odd, imaginary)` for each of the eight symmetries.
template <typename Body>
void ForEachSymmetry(const Body& body) {
  for (int m_odd = 0; m_odd < 2; ++m_odd) {
    for (int imaginary = 0; imaginary < 2; ++imaginary) {
      for (int odd = 0; odd < 2; ++odd) body(odd, m_odd, imaginary);
    }
  }
}

}  // namespace

Transform::Transform(int n, int64_t count, bool adjoint, int threads, Fork fork)
    : plan_(Plan::For(n)),
      count_(count),
      adjoint_(adjoint),
      fork_(std::move(fork)),
      workers_(std::clamp<double>(
          1.0 * n * n * n * std::min<int64_t>(count, kFieldsPerWorker * threads) / kWorkPerWorker,
          1, threads)),
      block_(std::min<int64_t>({count, kFieldsPerWorker * workers_, kMostPointsInBlock / (n * n)})),
      // The extra line keeps a power of two from sending every order to the same cache sets.
      order_stride_(4 * block_ * plan_->padded_rings + kLine) {}

int64_t Transform::shared_size() const {
  return plan_->n * order_stride_ + WholeLines(block_ * plan_->n);
}

int64_t Transform::worker_size() const {
  // One row to spare: the odd degrees start at row 1, even if there are none.
  const int64_t order = (plan_->n + 1) * (plan_->padded_rings + 2 * block_);
  return WholeLines(std::max(order, Folded::Size(*plan_) + plan_->rings * kRingGroup));
}

int64_t Transform::scratch_size() const { return (shared_size() + workers_ * worker_size()) / 2; }

Rows Transform::Spectra(int m, int odd) const {
  return {scratch_ + m * order_stride_ + odd * 2 * block_ * plan_->padded_rings,
          plan_->padded_rings};
}

template <typename Body>
void Transform::ForEachTask(int tasks, const Body& body) const {
  std::atomic<int> next{0};
  fork_(std::min(workers_, tasks), [&](int worker) {
    double* memory = scratch_ + shared_size() + worker * worker_size();
    for (int task; (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;)
      body(task, memory);
  });
}

template <typename Body>
void Transform::ForEachOrder(int fields, const Body& body) const {
  const Plan& plan = *plan_;
  ForEachTask(plan.n, [&](int m, double* memory) {
    const Rows legendre{memory, plan.padded_rings};
    std::copy_n(&plan.sectoral[m * plan.padded_rings], plan.padded_rings, legendre[0]);
    Recur(&plan.recurrence[2 * m * plan.n], plan.cosines.data(), plan.n - m, plan.padded_rings,
          legendre);
    body(Order{m, plan.n - m, fields, legendre,
               reinterpret_cast<std::complex<double>*>(legendre[plan.n + 1])});
  });
}

template <typename T>
void Transform::ToSpectra(const T* fields, int count) const {
  const Plan& plan = *plan_;
  const int n = plan.n, groups = plan.padded_rings / kRingGroup;
  ForEachTask(count * groups, [&](int task, double* memory) {
    const int field = task / groups, ring = task % groups * kRingGroup;
    const Folded folded(plan, memory);
    Fold(plan, fields + int64_t{2} * n * n * field, ring, !adjoint_, folded);
    ForEachSymmetry([&](int odd, int m, int imaginary) {
      const double* waves = plan.waves.data() + (imaginary * n + m) * plan.longitudes;
      Combine({waves, 2 * plan.longitudes, 1}, folded.Part(odd, m, imaginary), EveryOther(m, n),
              plan.longitudes, kRingGroup,
              {Spectra(m, odd)[2 * field + imaginary] + ring, 2 * order_stride_});
    });
  });
}

template <typename T>
void Transform::FromSpectra(T* fields, int count) const {
  const Plan& plan = *plan_;
  const int n = plan.n, groups = plan.padded_rings / kRingGroup;
  ForEachTask(count * groups, [&](int task, double* memory) {
    const int field = task / groups, ring = task % groups * kRingGroup;
    const Folded folded(plan, memory);
    ForEachSymmetry([&](int odd, int m, int imaginary) {
      // The product reads these many times, so they are worth bringing onto few pages.
      const Rows orders{memory + Folded::Size(plan), kRingGroup};
      for (int i = 0; i < EveryOther(m, n); ++i) {
        std::copy_n(Spectra(m + 2 * i, odd)[2 * field + imaginary] + ring, kRingGroup, orders[i]);
      }
      const int part = (2 * imaginary + m) * plan.longitudes * plan.rings;
      Combine({&plan.waves_by_longitude[part], plan.rings, 1}, orders, plan.longitudes,
              EveryOther(m, n), kRingGroup, folded.Part(odd, m, imaginary));
    });
    Unfold(plan, folded, ring, adjoint_, fields + int64_t{2} * n * n * field);
  });
}

// A harmonic is even or odd about the equator as l - m is.
void Transform::ToCoefficients(const Order& order) const {
  const int parts = 2 * order.fields;
  for (int odd = 0; odd < 2; ++odd) {
    Project({order.legendre[odd], 2 * order.legendre.stride}, Spectra(order.m, odd),
            EveryOther(odd, order.degrees), parts, plan_->padded_rings,
            {reinterpret_cast<double*>(order.coefficients) + odd * parts, 2 * parts, 1});
  }
}

void Transform::FromCoefficients(const Order& order) const {
  const int parts = 2 * order.fields;
  for (int odd = 0; odd < 2; ++odd) {
    Combine({reinterpret_cast<double*>(order.coefficients) + odd * parts, 1, 2 * parts},
            {order.legendre[odd], 2 * order.legendre.stride}, parts, EveryOther(odd, order.degrees),
            plan_->padded_rings, Spectra(order.m, odd));
  }
}

template <typename T>
void Transform::Analyze(const T* fields, std::complex<T>* coefficients) const {
  const int64_t n = plan_->n;
  for (int64_t first = 0; first < count_; first += block_) {
    const int count = std::min<int64_t>(block_, count_ - first);
    ToSpectra(fields + first * 2 * n * n, count);
    std::fill_n(coefficients + first * n * n, count * n * n, T{0});
    ForEachOrder(count, [&](const Order& order) {
      ToCoefficients(order);
      const double factor = adjoint_ && order.m > 0 ? 2 : 1;
      for (int field = 0; field < count; ++field) {
        std::complex<T>* out = coefficients + ((first + field) * n + order.m) * n + order.m;
        for (int i = 0; i < order.degrees; ++i) {
          out[i * n] = std::complex<T>(factor * order.coefficients[i * count + field]);
          if (order.m == 0) out[i * n].imag(0);
        }
      }
    });
  }
}

template <typename T>
void Transform::Synthesize(const std::complex<T>* coefficients, T* fields) const {
  const int64_t n = plan_->n;
  for (int64_t first = 0; first < count_; first += block_) {
    const int count = std::min<int64_t>(block_, count_ - first);
    ForEachOrder(count, [&](const Order& order) {
      const double factor = !adjoint_ && order.m > 0 ? 2 : 1;
      for (int field = 0; field < count; ++field) {
        const std::complex<T>* in = coefficients + ((first + field) * n + order.m) * n + order.m;
        for (int i = 0; i < order.degrees; ++i) {
          const double real = in[i * n].real(), imaginary = order.m > 0 ? in[i * n].imag() : 0;
          order.coefficients[i * count + field] = {factor * real, factor * imaginary};
        }
      }
      FromCoefficients(order);
    });
    FromSpectra(fields + first * 2 * n * n, count);
  }
}

template <typename T>
void Transform::Filter(const T* fields, const Gains& fill_gains, T* filtered) const {
  const int64_t n = plan_->n;
  for (int64_t first = 0; first < count_; first += block_) {
    const int count = std::min<int64_t>(block_, count_ - first);
    for (int field = 0; field < count; ++field) fill_gains(first + field, gains() + field * n);
    ToSpectra(fields + first * 2 * n * n, count);
    ForEachOrder(count, [&](const Order& order) {
      ToCoefficients(order);
      const double factor = order.m > 0 ? 2 : 1;
      for (int field = 0; field < count; ++field) {
        const double* gain = gains() + field * n + order.m;
        for (int i = 0; i < order.degrees; ++i)
          order.coefficients[i * count + field] *= factor * gain[i];
      }
      FromCoefficients(order);
    });
    FromSpectra(filtered + first * 2 * n * n, count);
  }
}

template void Transform::Analyze(const float*, std::complex<float>*) const;
template void Transform::Analyze(const double*, std::complex<double>*) const;
template void Transform::Synthesize(const std::complex<float>*, float*) const;
template void Transform::Synthesize(const std::complex<double>*, double*) const;
template void Transform::Filter(const float*, const Gains&, float*) const;
template void Transform::Filter(const double*, const Gains&, double*) const;

}  // namespace tenon::sphere
