// The transform's inner loops, in float64. Vectors run along the rings, so each count of rings is
// a multiple of 16.

#ifndef TENON_OPS_SPHERE_PRODUCTS_H_
#define TENON_OPS_SPHERE_PRODUCTS_H_

#include <cstdint>

namespace tenon::sphere {

// A matrix with one column for each ring.
struct Rows {
  double* data;
  int64_t stride;

  double* operator[](int64_t row) const { return data + row * stride; }
};

// A matrix of any layout.
template <typename T>
struct Strided {
  T* data;
  int64_t row_stride, column_stride;

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
};

// out[i][ring] = the sum over k < depth of a(i, k) b[k][ring], for i < rows.
void Combine(Strided<const double> a, Rows b, int rows, int depth, int rings, Rows out);

// out(i, j) = the sum over rings of a[i][ring] b[j][ring], for i < rows and an even number of j.
void Project(Rows a, Rows b, int rows, int columns, int rings, Strided<double> out);

// Fills rows 1 to `rows - 1` from row 0, with a pair of factors (a, b) for each row:
// p[i] = a cosines p[i - 1] - b p[i - 2].
void Recur(const double* factors, const double* cosines, int rows, int rings, Rows p);

}  // namespace tenon::sphere

#endif  // TENON_OPS_SPHERE_PRODUCTS_H_
