// Attention and its gradient, in one general form. For each member of a batch there is a matrix of
// scores, with a row for each query and a column for each key. A small program computes such
// matrices from one another, with one softmax along the rows, and outputs multiply some of them.

#ifndef TENON_PLUGIN_COMPUTE_ATTENTION_PROBLEM_H_
#define TENON_PLUGIN_COMPUTE_ATTENTION_PROBLEM_H_

#include <cstdint>
#include <vector>

#include "plugin/compute/axis.h"
#include "plugin/compute/dtype.h"
#include "plugin/compute/elementwise.h"

namespace tenon::attention {

// One of the inputs or results. Steps count elements, and are 0 along what the array lacks.
struct Array {
  // Rows are queries, or keys; columns are features.
  Matrix ByQuery(const void* const* buffers, int64_t batch) const {
    return {At(buffers, batch), queries, features};
  }
  Matrix ByKey(const void* const* buffers, int64_t batch, int64_t keys) const {
    return {At(buffers, batch), Axis(keys, key_step), features};
  }
  float* At(const void* const* buffers, int64_t batch) const {
    return static_cast<float*>(const_cast<void*>(buffers[buffer])) + batches.Offset(batch);
  }

  int buffer = -1;
  Axis batches = {}, queries = {};
  int64_t key_step = 0;
  Axis features = {};  // One run.
};

// One matrix of the program. Its arguments are earlier ones.
struct Op {
  enum Kind {
    kLiteral,
    kLoad,      // `first`, whose elements are of `type`.
    kDot,       // Of each query in `first` with each key in `second`.
    kUniform,   // The floats of philox.h, for the key `first` and the counter `second`. The steps
                // of `first` lead through the stream, with a key_step of 1.
    kFunction,  // Element-wise.
    kSoftmax,
    kRowSum,           // In every element of the row.
    kSoftmaxGradient,  // Stands for four of the others, and only within Scores.
  };

  Kind kind;
  std::vector<int> arguments = {};
  const Elementwise* function = nullptr;
  float literal = 0;
  DType type = DType::kFloat32;
  Array first = {}, second = {};
};

struct Output {
  enum Kind {
    kSumOverKeys,     // source * factor, as for the result and the queries' gradient.
    kSumOverQueries,  // source' * factor, as for the gradients of keys and values.
    kWhole,           // The source itself.
  };

  Kind kind;
  int source;
  Array factor, result;
};

struct Problem {
  int64_t batches, queries, keys;
  std::vector<Op> ops = {};  // Those before the softmax are all that it depends on, and no more.
  std::vector<Output> outputs = {};
  // Whether keys that the mask rules out are left unread. Otherwise they are checked first, since
  // a NaN among them would spread even with a weight of 0.
  bool trusts_masked_keys = false;
};

// Of queries or keys.
struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin, end;
};

}  // namespace tenon::attention

#endif  // TENON_PLUGIN_COMPUTE_ATTENTION_PROBLEM_H_
