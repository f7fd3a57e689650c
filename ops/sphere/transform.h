// Spherical-harmonic transforms of a batch of real fields, computed in float64.

#ifndef TENON_OPS_SPHERE_TRANSFORM_H_
#define TENON_OPS_SPHERE_TRANSFORM_H_

#include <complex>
#include <cstdint>
#include <functional>
#include <memory>

#include "ops/sphere/plan.h"
#include "ops/sphere/products.h"

namespace tenon::sphere {

// Fields are [count][n][2 n] and coefficients [count][l][m], for T float or double. One object
// serves one call; only the plan is shared between calls.
//
// Analysis weights each point by its area, and synthesis counts each order m > 0 twice, for the
// -m that is not stored. With `adjoint` they trade these factors, which makes Analyze the adjoint
// of synthesis, Synthesize that of analysis, and Filter its own.
class Transform {
 public:
  // Calls its second argument with each of [0, first argument), side by side, and waits.
  using Fork = std::function<void(int, const std::function<void(int)>&)>;
  // Writes the factor of each degree for one field.
  using Gains = std::function<void(int64_t field, double* gains)>;

  Transform(int n, int64_t count, bool adjoint, int threads, Fork fork);

  // The memory that Use must be given first. It is fastest when aligned to 64 bytes.
  int64_t scratch_size() const;
  void Use(std::complex<double>* scratch) { scratch_ = reinterpret_cast<double*>(scratch); }

  // Writes zeros for m > l.
  template <typename T>
  void Analyze(const T* fields, std::complex<T>* coefficients) const;

  // Does not read m > l, nor the imaginary parts of m = 0.
  template <typename T>
  void Synthesize(const std::complex<T>* coefficients, T* fields) const;

  template <typename T>
  void Filter(const T* fields, const Gains& gains, T* filtered) const;

 private:
  // One order's share of a block of fields, in a worker's memory.
  struct Order {
    int m, degrees, fields;
    Rows legendre;                       // [l - m][ring]
    std::complex<double>* coefficients;  // [l - m][field]
  };

  template <typename Body>
  void ForEachTask(int tasks, const Body& body) const;
  template <typename Body>
  void ForEachOrder(int fields, const Body& body) const;

  template <typename T>
  void ToSpectra(const T* fields, int count) const;
  template <typename T>
  void FromSpectra(T* fields, int count) const;
  void ToCoefficients(const Order& order) const;
  void FromCoefficients(const Order& order) const;

  // The rows [field][real, imaginary] of one order's Fourier coefficients: for `odd` = 0 the sum of
  // the two hemispheres, and for 1 their difference.
  Rows Spectra(int m, int odd) const;
  double* gains() const { return scratch_ + plan_->n * order_stride_; }
  int64_t shared_size() const;
  int64_t worker_size() const;

  const std::shared_ptr<const Plan> plan_;
  const int64_t count_;
  const bool adjoint_;
  const Fork fork_;
  const int workers_;
  const int block_;  // Fields that are transformed together.
  const int64_t order_stride_;
  double* scratch_ = nullptr;
};

}  // namespace tenon::sphere

#endif  // TENON_OPS_SPHERE_TRANSFORM_H_
