#include "ops/cudnn/algorithms.h"

#include <algorithm>
#include <set>
#include <string>

namespace tenon::cudnn {
namespace {

// A convolution has at most eight algorithms, and each may be rated with and without tensor cores.
constexpr int kMostRatings = 16;

template <typename Rate, typename Size, typename... Described>
Status Rank(const Rate& rate, const Size& size, bool deterministic,
            std::vector<Algorithm>& algorithms, Described... described) {
  std::vector<Rating> ratings(kMostRatings);
  int count = 0;
  TENON_CUDNN_TRY(rate(described..., kMostRatings, &count, ratings.data()));
  ratings.resize(std::clamp(count, 0, kMostRatings));

  std::set<int> seen;
  for (const Rating& rating : ratings) {
    if (rating.result != Result::kSuccess) continue;
    if (deterministic && rating.determinism != Determinism::kYes) continue;
    if (!seen.insert(rating.algorithm).second) continue;
    // A rating may be for another kind of math than the descriptor's. Adopting that could lower
    // the precision, so the rating gives only the order, and the workspace is asked for anew.
    size_t bytes = 0;
    const Status status = size(described..., rating.algorithm, &bytes);
    if (status.code == Code::kUnimplemented) continue;
    TENON_CUDNN_TRY(status);
    algorithms.push_back({rating.algorithm, bytes});
  }
  if (!algorithms.empty()) return {};
  return {Code::kUnimplemented, std::string(rate.name) + " offers no " +
                                    (deterministic ? "deterministic " : "") + "algorithm that " +
                                    size.name + " accepts for these shapes"};
}

Status Rank(Handle* handle, const Problem& problem, const Descriptors& descriptors,
            std::vector<Algorithm>& algorithms) {
  const Api& api = Cudnn();
  const auto rank = [&](const auto& rate, const auto& size, auto& a, auto& b, auto& c) {
    return Rank(rate, size, problem.deterministic, algorithms, handle, a.get(), b.get(),
                descriptors.convolution.get(), c.get());
  };
  const auto& [x, y, filters, convolution] = descriptors;
  if (problem.pass == Pass::kForward) {
    return rank(api.cudnnGetConvolutionForwardAlgorithm_v7,
                api.cudnnGetConvolutionForwardWorkspaceSize, x, filters, y);
  }
  if (problem.pass == Pass::kBackwardData) {
    return rank(api.cudnnGetConvolutionBackwardDataAlgorithm_v7,
                api.cudnnGetConvolutionBackwardDataWorkspaceSize, filters, y, x);
  }
  return rank(api.cudnnGetConvolutionBackwardFilterAlgorithm_v7,
              api.cudnnGetConvolutionBackwardFilterWorkspaceSize, x, y, filters);
}

std::array<int, 16> Key(const Problem& problem) {
  const auto& [batch, in_channels, out_channels, rows, columns] = problem.geometry;
  // clang-format off
  return {static_cast<int>(problem.pass), static_cast<int>(problem.math), problem.deterministic,
          batch, in_channels, out_channels,
          rows.input, rows.window, rows.stride, rows.pad, rows.extra,
          columns.input, columns.window, columns.stride, columns.pad, columns.extra};
  // clang-format on
}

}  // namespace

Status AlgorithmCache::Find(Handle* handle, const Problem& problem, const Descriptors& descriptors,
                            std::vector<Algorithm>& algorithms) {
  auto entry = entries_.find(Key(problem));
  if (entry == entries_.end()) {
    std::vector<Algorithm> ranked;
    TENON_CUDNN_TRY(Rank(handle, problem, descriptors, ranked));
    if (entries_.size() == kCapacity) {
      entries_.erase(std::min_element(entries_.begin(), entries_.end(), [](auto& a, auto& b) {
        return a.second.last_use < b.second.last_use;
      }));
    }
    entry = entries_.emplace(Key(problem), Entry{ranked, 0}).first;
  }
  entry->second.last_use = ++uses_;
  algorithms = entry->second.algorithms;
  return {};
}

}  // namespace tenon::cudnn
