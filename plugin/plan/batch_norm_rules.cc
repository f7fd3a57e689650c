// FusedBatchNorm and its gradient, as the element-wise ops and sums that Keras 3 would emit. In
// inference they then become a convolution's epilogue.

#include <algorithm>

#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

// Arithmetic on images, and on vectors with an element for each channel, which it broadcasts.
class Channels {
 public:
  explicit Channels(Op& op) : op_(op), values_(op.values), shape_(op.in(0).shape) {}

  bool HasChannelsLast() const {
    const std::string layout = op_.node.Get<std::string>("data_format");
    return (layout == "NHWC" || layout == "NDHWC") && layout.size() == shape_.size();
  }
  bool AreVectors(int first, int end) const {
    return std::all_of(
        op_.inputs.begin() + first, op_.inputs.begin() + end,
        [&](const Operand& input) { return input.view.shape == Shape{shape_.back()}; });
  }
  int64_t pixels() const { return ElementCount(shape_) / shape_.back(); }

  View operator()(std::string_view function, const View& a, const View& b) const {
    const Shape& shape = a.rank() >= b.rank() ? a.shape : b.shape;
    return values_.Map(function, {a.Broadcast(shape), b.Broadcast(shape)});
  }
  View Times(const View& a, float factor) const {
    return (*this)("Mul", a, values_.Scalar(factor));
  }
  View Sum(const View& images, double divisor = 1) const {
    Shape kept(shape_.size(), 1);
    kept.back() = shape_.back();
    return values_.Reshape(SumOf(values_, images, kept, divisor), {shape_.back()});
  }
  View InverseDeviation(const View& variance) const {
    return values_.Map("Rsqrt", {(*this)("AddV2", variance, values_.Scalar(op_.Float("epsilon")))});
  }

 private:
  Op& op_;
  Values& values_;
  const Shape shape_;
};

bool BatchNorm(Op& op) {
  const Channels of(op);
  const bool is_training = op.Int("is_training");
  const float rate = op.Float("exponential_avg_factor");
  if (!of.HasChannelsLast() || !of.AreVectors(1, is_training && rate == 1 ? 3 : 5) ||
      op.in(3).rank() != 1 || op.in(4).rank() != 1 || !op.in(0).count()) {
    return false;
  }
  const View mean = is_training ? of.Sum(op.in(0), of.pixels()) : op.in(3);
  const View centered = of("Sub", op.in(0), mean);
  const View variance =
      is_training ? of.Sum(op.values.Map("Square", {centered}), of.pixels()) : op.in(4);
  const View factor = of("Mul", of.InverseDeviation(variance), op.in(1));
  op.Return(of("AddV2", of("Mul", centered, factor), op.in(2)));

  const auto moving = [&](const View& old, const View& batch, float correction) {
    if (!is_training) return old;
    const View term = of.Times(batch, rate * correction);
    return rate == 1 ? term : of("AddV2", of.Times(old, 1 - rate), term);
  };
  op.Return(moving(op.in(3), mean, 1));
  op.Return(moving(op.in(4), variance, of.pixels() / std::max<float>(1, of.pixels() - 1)));
  // The rest is for the gradient.
  op.Return(mean);
  op.Return(variance);
  return op.node.output_types.size() == op.outputs.size() || op.Return(op.values.Scalar(0));
}

bool BatchNormGradient(Op& op) {
  const Channels of(op);
  const View& gradient = op.in(0);
  if (!of.HasChannelsLast() || op.in(1).shape != gradient.shape || !of.AreVectors(2, 5) ||
      !gradient.count())
    return false;
  const View inverse = of.InverseDeviation(op.in(4)), centered = of("Sub", op.in(1), op.in(3));
  const View of_offset = of.Sum(gradient);
  const View of_scale = of("Mul", of.Sum(of("Mul", gradient, centered)), inverse);
  View direction = gradient;
  if (op.Int("is_training")) {
    const float share = 1.f / of.pixels();
    direction = of("Sub", of("Sub", gradient, of.Times(of_offset, share)),
                   of("Mul", centered, of.Times(of("Mul", of_scale, inverse), share)));
  }
  const View empty = op.values.Zeros(DType::kFloat32, {0});
  op.outputs = {of("Mul", direction, of("Mul", inverse, op.in(2))), of_scale, of_offset, empty,
                empty};
  return true;
}

constexpr Rule kForward{BatchNorm, Rule::kArithmetic, true, /*takes_empty_inputs=*/true};
constexpr Rule kGradient{BatchNormGradient, Rule::kArithmetic, true, /*takes_empty_inputs=*/true};

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"FusedBatchNorm", kForward},
    {"FusedBatchNormV2", kForward},
    {"FusedBatchNormV3", kForward},
    {"FusedBatchNormGrad", kGradient},
    {"FusedBatchNormGradV2", kGradient},
    {"FusedBatchNormGradV3", kGradient},
});

}  // namespace
}  // namespace tenon::plan
