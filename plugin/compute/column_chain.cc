#include "plugin/compute/column_chain.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/column_chain.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/elementwise_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// Half of the registers.
constexpr int kMostRows = HWY_TARGET == HWY_AVX3 ? ColumnLink::kRows : 8;

// Column by column, memory serves lines at about half its speed. So they are asked for in their own
// order, from this many floats past the present rows.
constexpr int64_t kStreamedAhead = 768;

static_assert(ColumnChain::kMostCost <= kMostChainedCost);

// A link with its label and addresses looked up, which each group would otherwise do again.
struct ReadyLink {
  struct Array {
    Array(const ColumnLink::Array& array, const void* const* arrays)
        : data(static_cast<float*>(const_cast<void*>(arrays[array.index]))),
          mask(array.mask),
          step(array.step),
          three_steps(3 * step) {}

    float* data;
    int64_t mask, step, three_steps;
  };

  const void* label;
  Array arrays[2];
};

// The running values, and where they are in the arrays.
template <int kRows>
struct Group {
  using Array = ReadyLink::Array;

  HWY_INLINE float* At(const Array& array, int64_t moved) const {
    return array.data + (moved & array.mask);
  }

  // Returns a function that gives each row's address in turn.
  HWY_INLINE auto Walk(const Array& array) const {
    uintptr_t first = reinterpret_cast<uintptr_t>(At(array, offset));
    return [first, one = array.step, three = array.three_steps, row = 0]() TENON_INLINE mutable {
      if (row == 4) {
        asm("" : "+r"(first += 4 * one));
        row = 0;
      }
      const int64_t bytes = row == 3 ? three : row * one;
      ++row;
      return reinterpret_cast<float*>(first + bytes);
    };
  }

  // Calls `body` with a function that gives each row's vector in turn.
  template <typename Body>
  HWY_INLINE void Read(const Array& array, const Body& body) const {
    if (array.step == 0) {
      const V same = Whole().Load(At(array, column));
      return body([&]() TENON_INLINE { return same; });
    }
    auto walk = Walk(array);
    body([&]() TENON_INLINE { return Whole().Load(walk()); });
  }

  // Not a loop, which the compiler would unroll too late to keep the values in registers.
  template <int kRow = 0, typename Function>
  HWY_INLINE void Update(const Function& function) {
    values[kRow] = function(values[kRow]);
    if constexpr (kRow + 1 < kRows) Update<kRow + 1>(function);
  }

  HWY_INLINE void Load(const Array& array) {
    Read(array, [&](auto next) TENON_INLINE { Update([&](V) TENON_INLINE { return next(); }); });
  }

  HWY_INLINE void Store(const Array& array) {
    auto walk = Walk(array);
    Update([&](V value) TENON_INLINE {
      Whole().Store(value, walk());
      return value;
    });
  }

  // Asks for as many floats as the group holds.
  template <void (*kPrefetch)(const float*, int64_t)>
  HWY_INLINE void Stream(const Array& array, int64_t from) const {
    const float* const first = Moved(array.data, from);
    for (int i = 0; i < kRows * Lanes(); i += 16) kPrefetch(first, i);
  }

  template <int kFirst = 0, int kCount = kRows>
  HWY_INLINE V Sum() const {
    if constexpr (kCount == 1) {
      return values[kFirst];
    } else {
      return Add(Sum<kFirst, kCount / 2>(), Sum<kFirst + kCount / 2, kCount / 2>());
    }
  }

  HWY_INLINE void AddTo(const Array& array) const {
    const hn::Repartition<double, D> wide;
    double* const low = reinterpret_cast<double*>(array.data) + column;
    double* const high = low + hn::Lanes(wide);
    const V sum = Sum();
    hn::StoreU(Add(hn::LoadU(wide, low), hn::PromoteLowerTo(wide, sum)), wide, low);
    hn::StoreU(Add(hn::LoadU(wide, high), hn::PromoteUpperTo(wide, sum)), wide, high);
  }

  template <int kArity, int kPlace, V (*kFunction)(V, V, V)>
  HWY_INLINE void Apply(const Array* others) {
    const auto with = [&](auto first, auto second) TENON_INLINE {
      Update([&](V v) TENON_INLINE {
        const V x = first(), y = second();
        v = kPlace == 0   ? kFunction(v, x, y)
            : kPlace == 1 ? kFunction(x, v, y)
                          : kFunction(x, y, v);
        // Or Read's two ways would share their arithmetic, at the price of a move for each row.
        asm volatile("" : "+v"(v.raw));
        return v;
      });
    };
    const auto unused = []() TENON_INLINE { return Splat(0); };
    if constexpr (kArity == 1) {
      with(unused, unused);
    } else if constexpr (kArity == 2) {
      Read(others[0], [&](auto first) TENON_INLINE { with(first, unused); });
    } else {
      Read(others[0], [&](auto first) TENON_INLINE {
        Read(others[1], [&](auto second) TENON_INLINE { with(first, second); });
      });
    }
  }

  int64_t column, offset;
  V values[kRows];
};

#define TENON_READY_LINK(name, ...) \
  name: {                           \
    __VA_ARGS__                     \
    goto * (++link)->label;         \
  }
#define TENON_CASE(name, arity, cost, place)                           \
  TENON_READY_LINK(                                                    \
      name##place,                                                     \
      if constexpr (cost <= ColumnChain::kMostCost && place < arity) { \
        group.template Apply<arity, place, Apply##name>(link->arrays); \
      } else { __builtin_unreachable(); })
#define TENON_CASES(name, arity, cost, ...) \
  TENON_CASE(name, arity, cost, 0)          \
  TENON_CASE(name, arity, cost, 1)          \
  TENON_CASE(name, arity, cost, 2)

// Takes the rows [row, rows) through the links, kRows at a time, for as long as there are that
// many. Returns where it stopped.
template <int kRows>
HWY_NOINLINE int64_t RunGroups(const ColumnLink* links, const void* const* arrays, int64_t row,
                               int64_t rows, int64_t columns) {
  static const void* const kCases[] = {TENON_ALL_LABELS};
  int writes = 0, count = 1;
  while (links[writes].code == Link::kPrefetchToWrite) ++writes;
  int prefetches = writes;
  while (links[prefetches].code == Link::kPrefetch) ++prefetches;
  while (links[count - 1].code != Link::kLastStore && links[count - 1].code != Link::kLastAddTo)
    ++count;
  auto* const ready = static_cast<ReadyLink*>(__builtin_alloca(count * sizeof(ReadyLink)));
  for (int i = 0; i < count; ++i) {
    ready[i] = {kCases[links[i].code],
                {{links[i].arrays[0], arrays}, {links[i].arrays[1], arrays}}};
  }
  const ReadyLink *const first_read = ready + writes, *const first_load = ready + prefetches;

  Group<kRows> group;
  int64_t streamed = (row + kRows) * columns + kStreamedAhead;
  for (; row + kRows <= rows; row += kRows) {
    for (group.column = 0; group.column < columns; group.column += Lanes()) {
      group.offset = row * columns + group.column;
      const ReadyLink* link = ready;
      for (; link != first_read; ++link)
        group.template Stream<PrefetchToWrite>(link->arrays[0], streamed);
      for (; link != first_load; ++link) group.template Stream<Prefetch>(link->arrays[0], streamed);
      streamed += kRows * Lanes();
      group.Load(link->arrays[0]);
      goto * (++link)->label;
      TENON_READY_LINK(load, group.Load(link->arrays[0]);)
      TENON_READY_LINK(store, group.Store(link->arrays[0]);)
      TENON_READY_LINK(add_to, group.AddTo(link->arrays[0]);)
      TENON_FUNCTIONS(TENON_CASES)
      TENON_OWN_FUNCTIONS(TENON_CASES)
    last_add_to:
      group.AddTo(link->arrays[0]);
      continue;
    last_store:
      group.Store(link->arrays[0]);
    }
  }
  return row;
}

void Run(const ColumnLink* links, const void* const* arrays, int64_t rows, int64_t columns) {
  int64_t row = RunGroups<kMostRows>(links, arrays, 0, rows, columns);
  if (rows - row >= 4) row = RunGroups<4>(links, arrays, row, rows, columns);
  if (row < rows) RunGroups<1>(links, arrays, row, rows, columns);
}

ColumnChain Describe() { return {Lanes(), Run}; }
#else
ColumnChain Describe() { return {}; }
#endif

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
HWY_EXPORT(Describe);
ColumnChain ColumnChain::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }
}  // namespace tenon
#endif
