#include "plugin/plan/dilations.h"

#include "plugin/kernels/bands.h"
#include "plugin/kernels/depthwise.h"
#include "plugin/plan/padding.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

// If the images [dilation * batch, 1, length, channels] are SpaceToBatchND of dense signals,
// returns those as [batch, length, dilation, channels].
std::optional<View> Signals(const Values& values, const View& images) {
  if (images.rank() != 4 || images.shape[1] != 1) return std::nullopt;
  const int64_t count = images.shape[0], length = images.shape[2], channels = images.shape[3];
  const View source = BeforeCopy(values, images);
  const Shape strides = source.Squeezed().strides;
  const int64_t dilation = strides.size() < 3 ? 0 : strides.end()[-2] / channels;
  if (dilation < 2 || count % dilation) return std::nullopt;
  const std::optional<View> phases = source.Reshape({dilation, count / dilation, length, channels});
  if (!phases || !phases->Permute({1, 2, 0, 3}).is_dense()) return std::nullopt;
  return phases->Permute({1, 2, 0, 3});
}

}  // namespace

View BeforeCopy(const Values& values, const View& view) {
  const Value& copy = values.Of(view);
  const bool is_copy = copy.kind == Value::kMap && copy.function == Elementwise::Find("Move") &&
                       IsAllOf(view, copy) && copy.type == values.Of(copy.operands[0]).type &&
                       !copy.operands[0].is_dense() && !copy.home && copy.variable < 0;
  return is_copy ? copy.operands[0] : view;
}

// A signal that is folded into rows as long as the dilation has its taps one below the other. So
// the filter stands on end, and neither the operands nor the result need rearranging.
bool LowerDilatedSignals(Op& op) {
  const bool gives_input = op.node.op == "Conv2DBackpropInput";
  const bool gives_filter = op.node.op == "Conv2DBackpropFilter";
  const Shape ones(4, 1);
  if (op.node.Get<std::string>("data_format") != "NHWC" ||
      op.node.Get<std::string>("padding") != "VALID" || op.node.Get<Shape>("strides") != ones ||
      op.node.Get<Shape>("dilations") != ones || op.type(gives_input ? 1 : 0) != DType::kFloat32) {
    return false;
  }
  const std::optional<View> first = Signals(op.values, op.in(gives_input ? 2 : 0));
  if (!first) return false;
  const int64_t batch = first->shape[0], dilation = first->shape[2];
  const auto shape_of = [&](int input, bool is_given) {
    if (!is_given) return op.in(input).shape;
    return op.in(input).rank() == 1 ? op.Sizes(input).value_or(Shape()) : Shape();
  };
  const Shape images = shape_of(0, gives_input), filter = shape_of(1, gives_filter);
  if (images.size() != 4 || filter.size() != 4 || images[0] != dilation * batch || images[1] != 1 ||
      filter[0] != 1 || filter[2] != images[3]) {
    return false;
  }
  const auto sizes = [&](int input, const Shape& shape) {
    return op.values.Integers(op.type(input), {4}, shape);
  };
  const Shape upright{filter[1], 1, filter[2], filter[3]};
  Op folded{op.lowering,
            op.values,
            op.node,
            {gives_input ? sizes(0, {batch, images[2], dilation, images[3]}) : *first,
             gives_filter ? sizes(1, upright) : op.values.Reshape(op.in(1), upright)}};
  if (gives_input) folded.inputs.push_back(*first);
  if (gives_filter) {
    const std::optional<View> gradient = Signals(op.values, op.in(2));
    if (!gradient) return false;
    folded.inputs.push_back(*gradient);
  }
  if (!LowerKernel(folded)) return false;
  const View& result = folded.outputs[0].view;
  if (gives_filter) return op.Return(op.values.Reshape(result, filter));
  return op.Return(op.values.Reshape(result.Permute({2, 0, 1, 3}),
                                     {images[0], 1, result.shape[1], result.shape[3]}));
}

std::optional<View> DilatedDepthwise(Values& values, const View& phases, const Shape& blocks,
                                     const Shape& crops) {
  const Value& plain = values.Of(phases);
  if (plain.kind != Value::kCall || plain.node->op != "DepthwiseConv2dNative" ||
      !plain.step->banded || phases.shape != plain.shape || !IsAllOf(phases, plain) ||
      blocks.size() != 2 || crops[0] || crops[2]) {
    return std::nullopt;
  }
  Window w = plain.step->banded->window;
  if (w.is_padded() || w.y.stride * w.x.stride * w.y.dilation * w.x.dilation != 1)
    return std::nullopt;
  w.batch /= blocks[0] * blocks[1];
  const std::optional<View> cut =
      BeforeCopy(values, plain.operands[0])
          .Reshape({blocks[0], blocks[1], w.batch, w.y.input, w.x.input, w.channels});
  const std::optional<View> whole =
      cut ? cut->Permute({2, 3, 0, 4, 1, 5})
                .Reshape({w.batch, w.y.input * blocks[0], w.x.input * blocks[1], w.channels})
          : std::nullopt;
  if (!whole) return std::nullopt;
  const auto [images, top, left] = WithoutPadding(values, *whole);
  w.y = {images.shape[1], w.y.output * blocks[0] - crops[1], w.y.taps, 1, blocks[0], top};
  w.x = {images.shape[2], w.x.output * blocks[1] - crops[3], w.x.taps, 1, blocks[1], left};
  Value call{Value::kCall, {}, {}, {values.Dense(images), plain.operands[1]}};
  call.node = plain.node;
  return values.Call(kernels::DepthwiseStep(w, plain.shape[3]), std::move(call));
}

}  // namespace tenon::plan
