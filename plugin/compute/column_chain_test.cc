#include "plugin/compute/column_chain.h"

#include <algorithm>

#include "plugin/compute/fused_loop.h"
#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

// A loop over images, their pixels and their channels, with a buffer for each access.
struct ImageLoop : FusedLoop {
  ImageLoop(int64_t images, int64_t rows, int64_t columns) {
    sizes = {images, rows, columns};
    kinds = {{rows * columns, columns, 1}, {0, 0, 1}, {columns, 0, 1}, {0, 0, 0}, {1, 0, 0}};
  }

  Access Add(int kind, Random& random) {
    int64_t last = 0;
    for (int i = 0; i < 3; ++i) last += (sizes[i] - 1) * kinds[kind][i];
    data.push_back(random.Floats(last + 1));
    return {static_cast<int>(data.size()) - 1, DType::kFloat32, 0, kinds[kind]};
  }

  // Returns whether a column chain ran.
  bool CompileAndRun(const Workers& workers) {
    FusedLoop compiled = *this;
    compiled.Compile();
    std::vector<void*> buffers;
    for (std::vector<float>& each : data) buffers.push_back(each.data());
    compiled.Run(workers, buffers.data());
    return compiled.column_chain.run;
  }

  enum { kAll, kByChannel, kByImageAndChannel, kScalar, kByImage };
  std::vector<std::vector<int64_t>> kinds;
  std::vector<std::vector<float>> data;
};

bool HasColumnChain() { return RunningIsa() == "avx2" || RunningIsa() == "avx512"; }

TEST_CASE("a column chain gives what each function does, wherever its operands come from") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    constexpr int kRows = 16 + 8 + 4 + 1, kColumns = 32;  // Groups of every height.
    for (const std::string_view name : Elementwise::Names()) {
      CAPTURE(std::string(name));
      const Elementwise* const function = Elementwise::Find(name);
      for (int way = 0; way < 4 * function->arity && HasColumnChain(); ++way) {
        // The running value is a sum, and each other operand is whole or one row.
        const int place = way / 4;
        ImageLoop loop(1, kRows, kColumns);
        for (const int kind : {0, 1, way % 2, way / 2 % 2})
          loop.loads.push_back({loop.Add(kind, random)});
        loop.data[0][3] = loop.data[2][4] = kNaN;
        loop.data[2][7] = 0;
        std::vector<int> arguments = {2, 3};
        arguments.insert(arguments.begin() + place, 4);
        arguments.resize(function->arity);
        loop.stores = {loop.Add(ImageLoop::kAll, random)};
        loop.instructions = {{Elementwise::Find("AddV2"), {0, 1}}, {function, arguments, 0}};
        CHECK(loop.CompileAndRun(workers) == (function->cost <= ColumnChain::kMostCost));

        std::vector<std::vector<float>> x(3, std::vector<float>(kRows * kColumns));
        for (int i = 0; i < kRows * kColumns; ++i) {
          const auto at = [&](int buffer) {
            return loop.data[buffer][i % loop.data[buffer].size()];
          };
          for (int j = 0; j < function->arity; ++j)
            x[j][i] = j == place ? at(0) + at(1) : at(arguments[j]);
        }
        function->function(x[0].data(), x[1].data(), x[2].data(), 0, x[0].size(), x[0].data());
        CHECK(std::equal(x[0].begin(), x[0].end(), loop.data[4].begin(),
                         [](float a, float b) { return a == b || (a != a && b != b); }));
      }
    }
  });
}

TEST_CASE("random loops over channels store and sum what plain loops do") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int round = 0; round < 40; ++round) {
      CAPTURE(round);
      const int64_t images = random.Between(1, 3), rows = random.Between(16, round % 4 ? 40 : 700),
                    columns = 16 * random.Between(1, 5);
      ImageLoop loop(images, rows, columns);
      for (int i = 0; i < 6; ++i)
        loop.loads.push_back({loop.Add(i < 2 ? i : random.Between(0, 4), random)});
      std::vector<std::vector<float>> values;  // By register.
      const auto offset = [&](const FusedLoop::Access& access, int64_t i) {
        return i / columns / rows * access.strides[0] + i / columns % rows * access.strides[1] +
               i % columns * access.strides[2];
      };
      const int64_t count = images * rows * columns;
      for (const FusedLoop::Load& load : loop.loads) {
        std::vector<float>& value = values.emplace_back(count);
        for (int64_t i = 0; i < count; ++i)
          value[i] = loop.data[load.from.buffer][offset(load.from, i)];
      }
      std::vector<int> usable = {0, 1, 2, 3, 4, 5};
      std::vector<std::pair<int, std::vector<double>>> expected;  // A buffer, and its values.
      for (int step = 0; step < 8; ++step) {
        const auto any = [&] { return usable[random.Between(0, usable.size() - 1)]; };
        const int a = random.Between(0, 1) ? usable.back() : any(), b = step ? any() : 1;
        const bool is_product = random.Between(0, 1),
                   is_stored = step == 7 || !random.Between(0, 2);
        std::vector<float> result(count);
        for (int64_t i = 0; i < count; ++i)
          result[i] =
              is_product ? values[a][i] * values[b][i] : std::max(values[a][i], values[b][i]);
        loop.instructions.push_back({Elementwise::Find(is_product ? "Mul" : "Maximum"),
                                     {a, b},
                                     is_stored ? static_cast<int>(loop.stores.size()) : -1});
        usable.push_back(values.size());
        values.push_back(result);
        if (is_stored) {
          loop.stores.push_back(loop.Add(ImageLoop::kAll, random));
          expected.push_back({loop.stores.back().buffer, {result.begin(), result.end()}});
        }
        if (random.Between(0, 2)) continue;
        const FusedLoop::Access to = loop.Add(random.Between(1, 2), random);
        std::vector<double> means(loop.data.back().size());
        const double terms = count / means.size();
        for (int64_t i = 0; i < count; ++i) means[offset(to, i)] += result[i] / terms;
        loop.instructions.push_back(
            {nullptr, {usable.back()}, static_cast<int>(loop.reductions.size())});
        loop.reductions.push_back({FusedLoop::Reduction::kSum, to, int64_t(means.size()), terms});
        values.emplace_back();
        expected.push_back({to.buffer, means});
      }
      CHECK(loop.CompileAndRun(workers) == HasColumnChain());
      for (const auto& [buffer, exact] : expected)
        CheckSums(loop.data[buffer], exact, 0, int64_t(exact.size()) == count ? 0 : 4);
    }
  });
}

}  // namespace
}  // namespace tenon::testing
