// Reads what surrounds one softmax as the program of compute/attention/problem.h.
//
// No form of attention is matched. The element-wise ops and sums along rows that follow from the
// softmax are its *members*. What multiplies a member, or needs all of one, is an output. From each
// output the program is traced back to the softmax, and to the dots, masks and random numbers.

#ifndef TENON_PLUGIN_PLAN_SCORE_PROGRAM_H_
#define TENON_PLUGIN_PLAN_SCORE_PROGRAM_H_

#include <optional>
#include <vector>

#include "plugin/compute/attention/problem.h"
#include "plugin/plan/translate.h"
#include "plugin/plan/values.h"

namespace tenon::plan {

// Its views have the shape of the scores, with the keys last. Those of matmuls' arrays have one
// more dimension, the features.
struct ScoreProgram {
  struct Term {
    attention::Op op;  // Without its arrays.
    View first = {}, second = {};
    int value = -1;  // That it stands for.
  };
  struct Output {
    attention::Output::Kind kind;
    int source;
    View factor, result;
    const ir::Node* node;
  };

  // Returns nothing unless this is attention, and nothing else needs the softmax afterwards.
  static std::optional<ScoreProgram> Around(const Values& values, const Users& users, int softmax);

  Shape shape;
  std::vector<Term> terms = {};
  std::vector<Output> outputs = {};  // In the order of their values.
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SCORE_PROGRAM_H_
