#include "plugin/compute/attention/attention.h"

#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

using attention::Array;
using attention::Op;
using attention::Output;

struct Sizes {
  int64_t batches, queries, keys, features;
};

// Weights P = softmax(Q K' + mask). The results are P V, P' Q and P, which are the three kinds.
void CheckAttention(const Workers& workers, Random& random, Sizes sizes, bool is_causal) {
  const auto [batches, queries, keys, features] = sizes;
  CAPTURE(sizes.queries);
  CAPTURE(sizes.keys);
  const auto q = random.Floats(batches * queries * features),
             k = random.Floats(batches * keys * features),
             v = random.Floats(batches * keys * features);
  std::vector<float> mask(queries * keys);
  for (int64_t i = 0; is_causal && i < queries * keys; ++i)
    mask[i] = i % keys > i / keys + keys / 4 ? -1e9f : 0;

  const auto by_query = [&](int buffer) {
    return Array{buffer, Axis(sizes.batches, sizes.queries * sizes.features),
                 Axis(sizes.queries, sizes.features), 0, Axis(sizes.features, 1)};
  };
  const auto by_key = [&](int buffer) {
    return Array{buffer, Axis(sizes.batches, sizes.keys * sizes.features), Axis(sizes.queries, 0),
                 sizes.features, Axis(sizes.features, 1)};
  };
  attention::Problem problem{batches, queries, keys};
  problem.ops = {{Op::kDot},
                 {Op::kLoad},
                 {Op::kFunction, {0, 1}, Elementwise::Find("AddV2")},
                 {Op::kSoftmax, {2}}};
  problem.ops[0].first = by_query(0);
  problem.ops[0].second = by_key(1);
  problem.ops[1].first = {3, Axis(batches, 0), Axis(queries, keys), 1};
  problem.outputs = {
      {Output::kSumOverKeys, 3, by_key(2), by_query(0)},
      {Output::kSumOverQueries, 3, by_query(0), by_key(1)},
      {Output::kWhole, 3, {}, {2, Axis(batches, queries * keys), Axis(queries, keys), 1}}};
  std::vector<float> over_keys(q.size(), kNaN), over_queries(k.size(), kNaN),
      whole(batches * queries * keys, kNaN);
  const void* const inputs[] = {q.data(), k.data(), v.data(), mask.data()};
  void* const results[] = {over_keys.data(), over_queries.data(), whole.data()};
  attention::Attention(problem).Run(workers, inputs, results);

  std::vector<double> exact_keys(q.size()), exact_queries(k.size()), weights(whole.size());
  for (int64_t row = 0; row < batches * queries; ++row) {
    const int64_t first_key = row / queries * keys;
    double total = 0;
    for (int64_t j = 0; j < keys; ++j) {
      double score = mask[row % queries * keys + j];
      for (int64_t f = 0; f < features; ++f)
        score += double{q[row * features + f]} * k[(first_key + j) * features + f];
      total += weights[row * keys + j] = std::exp(score);
    }
    for (int64_t j = 0; j < keys; ++j) {
      const double weight = weights[row * keys + j] /= total;
      for (int64_t f = 0; f < features; ++f) {
        exact_keys[row * features + f] += weight * v[(first_key + j) * features + f];
        exact_queries[(first_key + j) * features + f] += weight * q[row * features + f];
      }
    }
  }
  CheckSums(over_keys, exact_keys, features);
  CheckSums(over_queries, exact_queries, features * queries);
  CheckSums(whole, weights, features);
}

TEST_CASE("attention of one block, several blocks and one query") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const bool is_causal : {false, true}) {
      CheckAttention(workers, random, {10, 5, 7, 3}, is_causal);
      CheckAttention(workers, random, {1, 101, 170, 9}, is_causal);
      CheckAttention(workers, random, {2, 1, 420, 16}, is_causal);
    }
  });
}

}  // namespace
}  // namespace tenon::testing
