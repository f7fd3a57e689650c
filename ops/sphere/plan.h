// The tables of the spherical-harmonic transform on one Gauss-Legendre grid.

#ifndef TENON_OPS_SPHERE_PLAN_H_
#define TENON_OPS_SPHERE_PLAN_H_

#include <memory>
#include <vector>

namespace tenon::sphere {

// Legendre functions start from sin(colatitude)^m, in plain doubles. Up to this degree, whatever
// starts below 1e-250 stays below 1e-30 and can be dropped.
inline constexpr int kMaxDegree = 1023;

// Rings are processed in groups of this many: two of the widest vectors.
inline constexpr int kRingGroup = 16;

// The grid is symmetric about the equator and about two meridian planes, so the tables cover one
// octant. They take 36 n^2 bytes.
struct Plan {
  // Returns the plan for n rings, 1 <= n <= kMaxDegree + 1. The last few are kept. Thread-safe.
  static std::shared_ptr<const Plan> For(int n);

  explicit Plan(int n);

  const int n;             // lmax + 1: the number of rings, of degrees and of orders.
  const int rings;         // From the north pole to the equator, inclusive.
  const int padded_rings;  // In whole groups. The tables hold zeros for the rest.
  const int longitudes;    // From 0 to a right angle, inclusive.

  std::vector<double> cosines;             // [padded_rings], of the colatitude.
  std::vector<double> areas;               // [padded_rings]: the quadrature weight of one point.
  std::vector<double> waves;               // [2][m][longitudes]: the parts of exp(-i m longitude).
  std::vector<double> waves_by_longitude;  // [2][m odd][longitudes][m / 2], in rows of `rings`.
  std::vector<double> sectoral;    // [m][padded_rings]: the harmonic of degree m and order m.
  std::vector<double> recurrence;  // [m][l - m][2]: P(l) = a cosine P(l - 1) - b P(l - 2).
};

}  // namespace tenon::sphere

#endif  // TENON_OPS_SPHERE_PLAN_H_
