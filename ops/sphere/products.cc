#include "ops/sphere/products.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>

#include "plugin/compute/isa.h"
#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sphere/products.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::sphere::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::CappedTag<double, 8>;
using V = hn::Vec<D>;

// Both products keep four rows by two vectors of sums: enough to hide a multiply-add's latency,
// and few enough for AVX2's registers. A last, partial tile repeats its final row.

HWY_INLINE void Accumulate(V factor, V left, V right, V& left_sum, V& right_sum) {
  left_sum = hn::MulAdd(factor, left, left_sum);
  right_sum = hn::MulAdd(factor, right, right_sum);
}

HWY_INLINE void StorePair(V left, V right, double* out) {
  hn::StoreU(left, D(), out);
  hn::StoreU(right, D(), out + hn::Lanes(D()));
}

void CombineLoop(Strided<const double> a, Rows b, int rows, int depth, int rings, Rows out) {
  const D d;
  const int lanes = hn::Lanes(d);
  for (int ring = 0; ring < rings; ring += 2 * lanes) {
    for (int i0 = 0; i0 < rows; i0 += 4) {
      const int last = rows - 1;
      const int i1 = std::min(i0 + 1, last), i2 = std::min(i0 + 2, last),
                i3 = std::min(i0 + 3, last);
      V l0 = hn::Zero(d), l1 = l0, l2 = l0, l3 = l0, r0 = l0, r1 = l0, r2 = l0, r3 = l0;
      for (int k = 0; k < depth; ++k) {
        const V left = hn::LoadU(d, b[k] + ring), right = hn::LoadU(d, b[k] + ring + lanes);
        Accumulate(hn::Set(d, a(i0, k)), left, right, l0, r0);
        Accumulate(hn::Set(d, a(i1, k)), left, right, l1, r1);
        Accumulate(hn::Set(d, a(i2, k)), left, right, l2, r2);
        Accumulate(hn::Set(d, a(i3, k)), left, right, l3, r3);
      }
      StorePair(l0, r0, out[i0] + ring);
      StorePair(l1, r1, out[i1] + ring);
      StorePair(l2, r2, out[i2] + ring);
      StorePair(l3, r3, out[i3] + ring);
    }
  }
}

HWY_INLINE void StoreTotals(V left, V right, Strided<double> out, int i, int j) {
  out(i, j) = hn::ReduceSum(D(), left);
  out(i, j + 1) = hn::ReduceSum(D(), right);
}

void ProjectLoop(Rows a, Rows b, int rows, int columns, int rings, Strided<double> out) {
  const D d;
  for (int i0 = 0; i0 < rows; i0 += 4) {
    const int last = rows - 1;
    const int i1 = std::min(i0 + 1, last), i2 = std::min(i0 + 2, last), i3 = std::min(i0 + 3, last);
    for (int j = 0; j < columns; j += 2) {
      V l0 = hn::Zero(d), l1 = l0, l2 = l0, l3 = l0, r0 = l0, r1 = l0, r2 = l0, r3 = l0;
      for (int ring = 0; ring < rings; ring += hn::Lanes(d)) {
        const V left = hn::LoadU(d, b[j] + ring), right = hn::LoadU(d, b[j + 1] + ring);
        Accumulate(hn::LoadU(d, a[i0] + ring), left, right, l0, r0);
        Accumulate(hn::LoadU(d, a[i1] + ring), left, right, l1, r1);
        Accumulate(hn::LoadU(d, a[i2] + ring), left, right, l2, r2);
        Accumulate(hn::LoadU(d, a[i3] + ring), left, right, l3, r3);
      }
      StoreTotals(l0, r0, out, i0, j);
      StoreTotals(l1, r1, out, i1, j);
      StoreTotals(l2, r2, out, i2, j);
      StoreTotals(l3, r3, out, i3, j);
    }
  }
}

void RecurLoop(const double* factors, const double* cosines, int rows, int rings, Rows p) {
  const D d;
  for (int i = 1; i < rows; ++i) {
    const V a = hn::Set(d, factors[2 * i]), b = hn::Set(d, factors[2 * i + 1]);
    const double* second_last = p[std::max(i - 2, 0)];  // Row 1 has b = 0.
    for (int ring = 0; ring < rings; ring += hn::Lanes(d)) {
      const V slope = hn::Mul(a, hn::LoadU(d, cosines + ring));
      const V older = hn::Mul(b, hn::LoadU(d, second_last + ring));
      hn::StoreU(hn::MulSub(slope, hn::LoadU(d, p[i - 1] + ring), older), d, p[i] + ring);
    }
  }
}

}  // namespace
}  // namespace tenon::sphere::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::sphere {
namespace {

HWY_EXPORT(CombineLoop);
HWY_EXPORT(ProjectLoop);
HWY_EXPORT(RecurLoop);

// This library has its own copy of Highway's dispatch. A bad value is for the core to report.
[[maybe_unused]] const bool isa_selected = [] {
  const char* setting = std::getenv("TENON_ISA");
  std::string name = setting ? setting : "";
  for (char& letter : name) letter = std::tolower(static_cast<unsigned char>(letter));
  SelectIsa(name);
  return true;
}();

}  // namespace

void Combine(Strided<const double> a, Rows b, int rows, int depth, int rings, Rows out) {
  HWY_DYNAMIC_DISPATCH(CombineLoop)(a, b, rows, depth, rings, out);
}

void Project(Rows a, Rows b, int rows, int columns, int rings, Strided<double> out) {
  HWY_DYNAMIC_DISPATCH(ProjectLoop)(a, b, rows, columns, rings, out);
}

void Recur(const double* factors, const double* cosines, int rows, int rings, Rows p) {
  HWY_DYNAMIC_DISPATCH(RecurLoop)(factors, cosines, rows, rings, p);
}

}  // namespace tenon::sphere
#endif  // HWY_ONCE
