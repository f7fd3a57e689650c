#include "plugin/compute/finite.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/finite.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

bool Scan(const float* data, int64_t size) {
  // The exponent bits of a value that is not finite are all set, so its magnitude is the largest.
  const hn::RebindToSigned<D> integers;
  auto largest = hn::Zero(integers);
  ForEachVector(size, [&](int64_t i, auto access) HWY_ATTR {
    largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(access.Load(data + i))));
  });
  return hn::AllTrue(D(), hn::IsFinite(hn::BitCast(D(), largest)));
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Scan);

bool AllFinite(const float* data, int64_t size) { return HWY_DYNAMIC_DISPATCH(Scan)(data, size); }

}  // namespace tenon
#endif
