// What MatMul, BatchMatMulV2 and Einsum come down to.

#ifndef TENON_PLUGIN_KERNELS_CONTRACTION_H_
#define TENON_PLUGIN_KERNELS_CONTRACTION_H_

#include <optional>
#include <vector>

#include "plugin/compute/gemm.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// C = A B, where A and B are the step's two inputs.
struct Contraction {
  enum Role { kBatch, kRow, kColumn, kDepth };
  // Its strides in the three arrays are 0 for one that lacks it.
  struct Dimension {
    int64_t StrideOfInput(int input, int b_input) const { return input == b_input ? b : a; }

    Role role;
    int64_t size, a, b, c;
  };

  int64_t MultiplyAdds() const {
    int64_t count = 1;
    for (const Dimension& dimension : dimensions) count *= dimension.size;
    return count;
  }

  // Outermost first, with fewer than Axis::kMaxLevels of each role. C's columns are contiguous.
  std::vector<Dimension> dimensions = {};
  Shape shape = {};  // Of the result.
  int b_input = 1;
};

// A contraction as the GEMM takes it. The matrices have no data.
struct ContractionLayout {
  explicit ContractionLayout(const Contraction& contraction);

  Product With(const float* a_data, const float* b_data, const float* packed, void* c) const;
  Product Of(const Call& call) const;

  Matrix a = {}, b = {};
  Axis c_rows;
  Batches batches;
  int b_input;
};

// `type` is that of both inputs: float32, float64, or int8, whose result is int32.
Step Contract(const Contraction& contraction, DType type = DType::kFloat32);

// How the step that `make` gives for inputs of this type runs on some of its rows. Returns null
// unless the outermost dimension of both A and C is one of rows, and there is no batch.
std::shared_ptr<const Sliceable> SlicesOf(const Contraction& contraction, DType type,
                                          std::function<Step(const Contraction&)> make);

// Multiplies [rows..., depth...] by [depth..., columns], where the depth has `depth_rank`
// dimensions. Either input has fewer than Axis::kMaxLevels dimensions.
Step MatMulStep(const Input& a, const Input& b, int depth_rank);

// One of several contractions that have the same A, which is input 0, and no batch.
struct Sibling {
  std::shared_ptr<const Contraction> contraction;
  int b, packed, bias, scale;  // Inputs. All but the first may be -1.
};
inline constexpr size_t kMostSiblings = kMostTogether;
bool AreSiblings(const Contraction& first, const Contraction& second);
// Gives a result for each, and reads each block of A once for all of them.
Step ContractSiblings(std::vector<Sibling> siblings);

// The GEMM's panels of `b`, which is a view of that input, for ReadPacking.
Packing PanelsOf(int input, const Matrix& b, bool is_scaled);

inline Matrix WithData(Matrix matrix, const float* data) {
  matrix.data = data;
  return matrix;
}

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_CONTRACTION_H_
