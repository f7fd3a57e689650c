// Sums over the pixels of a batch of images, which have a cheaper form than the graph's.

#include "plugin/plan/rules.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

constexpr auto kSum = FusedLoop::Reduction::kSum;
// A smaller tensor is still in the cache for a second pass. With fewer pixels, the arithmetic for
// each image would count.
constexpr int64_t kLeastElements = 384 << 10, kLeastPixels = 128;

const Value* MapOf(const Values& values, const View& view, std::string_view function) {
  const Value& value = values.Of(view);
  return value.kind == Value::kMap && value.function->name == function &&
                 value.type == DType::kFloat32 && value.domain == view.shape && IsAllOf(view, value)
             ? &value
             : nullptr;
}

int64_t PixelsOf(const View& images) {
  return images.count() / images.shape[0] / images.shape.back();
}

// Whether a convolution or matmul makes these images, and may do so in slices.
bool ComesInSlices(const Values& values, const View& x) {
  const Value* const biased = MapOf(values, x, "AddV2");
  const Value& source = values.Of(biased ? biased->operands[0] : x);
  return source.kind == Value::kCall && source.step->sliceable && source.step->epilogue_columns &&
         source.scope == 0 && x.is_dense() && x.shape[0] > 1 && x.count() >= kLeastElements &&
         PixelsOf(x) >= kLeastPixels;
}

// The result is [images, 1..., channels].
View SumByImage(Values& values, const View& images, double divisor = 1) {
  Shape kept(images.rank(), 1);
  kept[0] = images.shape[0];
  kept.back() = images.shape.back();
  return values.Reduce(kSum, images, kept, divisor);
}

// Batch norm sums (x - mean) and its square, which has to wait for the mean of the whole batch. The
// same sums around each image's own mean need not, so they run in slices with the convolution that
// makes x. Moving them to the common mean afterwards is exact algebra, and cancels nothing.
class Deviations {
 public:
  // For a Sub or a SquaredDifference.
  static std::optional<Deviations> Of(Values& values, const Value* difference) {
    if (!difference) return std::nullopt;
    const View &x = difference->operands[0], &mean = difference->operands[1];
    Shape by_channel(x.rank(), 0);
    by_channel.back() = 1;
    if (!ComesInSlices(values, x) || mean.strides != by_channel ||
        values.Of(mean).kind != Value::kReduce)
      return std::nullopt;
    return Deviations(values, x, mean);
  }

  // These are by image.
  View Sums() const {
    return Map("AddV2", SumByImage(values_, centered_), Map("Mul", shift_, pixels_));
  }
  View Squares() const {
    const View cross = Map("Mul", shift_, Map("AddV2", SumByImage(values_, centered_), Sums()));
    return Map("AddV2", SumByImage(values_, values_.Map("Square", {centered_})), cross);
  }

 private:
  Deviations(Values& values, const View& x, View mean) : values_(values) {
    const View own_mean = SumByImage(values, x, PixelsOf(x));
    pixels_ = values.Scalar(PixelsOf(x)).Broadcast(own_mean.shape);
    mean.shape = own_mean.shape;
    centered_ = Map("Sub", x, own_mean.Broadcast(x.shape));
    shift_ = Map("Sub", own_mean, mean);
  }

  View Map(std::string_view function, const View& a, const View& b) const {
    return values_.Map(function, {a, b});
  }

  Values& values_;
  View centered_, shift_, pixels_;
};

std::optional<View> TermsByImage(Values& values, const View& operand) {
  if (const auto plain = Deviations::Of(values, MapOf(values, operand, "Sub")))
    return plain->Sums();
  const Value* const square = MapOf(values, operand, "Square");
  const auto squared = Deviations::Of(values, square ? MapOf(values, square->operands[0], "Sub")
                                                     : MapOf(values, operand, "SquaredDifference"));
  return squared ? std::optional(squared->Squares()) : std::nullopt;
}

}  // namespace

View SumOf(Values& values, const View& operand, const Shape& kept, double divisor) {
  std::optional<View> terms;
  if (operand.rank() >= 3 && kept.back() == operand.shape.back() &&
      ElementCount(kept) == kept.back()) {
    if (divisor == operand.count() / kept.back() && ComesInSlices(values, operand))
      return values.Reduce(kSum, SumByImage(values, operand, PixelsOf(operand)), kept,
                           operand.shape[0]);
    terms = GradientBeforeRouting(values, operand);
    if (!terms) terms = TermsByImage(values, operand);
  }
  // A reduction of nothing is not divided.
  return values.Reduce(kSum, terms && terms->shape != kept ? *terms : operand, kept, divisor);
}

}  // namespace tenon::plan
