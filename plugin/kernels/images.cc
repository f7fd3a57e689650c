// Resizing, with its gradients, and projective transforms.

#include <algorithm>
#include <cmath>
#include <map>

#include "plugin/compute/resize.h"
#include "plugin/compute/warp.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

// A plan keeps a table with an entry for each row and column.
constexpr int64_t kLongestSide = 1 << 16;

bool AreSides(const Shape& sides) {
  return sides.size() == 2 && std::all_of(sides.begin(), sides.end(), [](int64_t side) {
           return side > 0 && side <= kLongestSide;
         });
}

// Returns nothing unless these are float32 images.
Shape SidesOf(const Input& images) {
  if (images.rank() != 4 || images.type != DType::kFloat32) return {};
  return {images.shape[1], images.shape[2]};
}

// Positions are computed in float32, as on stock.
std::vector<Resizing::Source> FindSources(const ir::Node& node, int64_t inputs, int64_t outputs,
                                          bool interpolates) {
  const bool aligns_corners = node.Get<int64_t>("align_corners");
  const float half = node.Get<int64_t>("half_pixel_centers") ? 0.5f : 0;
  const int ends = aligns_corners && inputs > 1 && outputs > 1;
  const float scale = static_cast<float>(inputs - ends) / static_cast<float>(outputs - ends);
  const auto inside = [&](float at) { return std::clamp<int64_t>(at, 0, inputs - 1); };
  std::vector<Resizing::Source> sources;
  for (int64_t i = 0; i < outputs; ++i) {
    const float scaled = (i + half) * scale, at = scaled - half;
    const int64_t nearest = inside(aligns_corners ? std::round(scaled) : std::floor(scaled));
    sources.push_back(interpolates ? Resizing::Source{inside(std::floor(at)), inside(std::ceil(at)),
                                                      at - std::floor(at)}
                                   : Resizing::Source{nearest, nearest, 0});
  }
  return sources;
}

// `images` has the batch and the channels. Stock only copies an image that keeps its size.
std::optional<Resizing> FindResizing(const ir::Node& node, const Input& images, const Shape& from,
                                     const Shape& to) {
  if (!AreSides(from) || !AreSides(to) || from == to ||
      (node.Get<int64_t>("align_corners") && node.Get<int64_t>("half_pixel_centers"))) {
    return std::nullopt;
  }
  const bool interpolates = node.op.rfind("ResizeBilinear", 0) == 0;
  return Resizing{images.shape[0],
                  from[0],
                  from[1],
                  images.shape[3],
                  FindSources(node, from[0], to[0], interpolates),
                  FindSources(node, from[1], to[1], interpolates),
                  interpolates};
}

std::optional<Step> Forward(const Request& request) {
  const Input& images = request.inputs[0];
  const Shape to = ShapeInput(request, 1);
  const std::optional<Resizing> resizing = FindResizing(request.node, images, SidesOf(images), to);
  if (!resizing) return std::nullopt;
  return StepOf({resizing->batch, to[0], to[1], resizing->channels},
                [r = *resizing](const Call& call) {
                  Resize(call.workers, r, call.input(0), call.floats());
                  return true;
                });
}

// The second input is the original images, or their height and width.
std::optional<Step> Gradient(const Request& request) {
  const Input &gradient = request.inputs[0], &second = request.inputs[1];
  const bool has_images = request.node.op == "ResizeBilinearGrad";
  const std::optional<Resizing> resizing =
      FindResizing(request.node, gradient, has_images ? SidesOf(second) : ShapeInput(request, 1),
                   SidesOf(gradient));
  if (!resizing) return std::nullopt;
  const Shape shape{resizing->batch, resizing->height, resizing->width, resizing->channels};
  if (has_images && second.shape != shape) return std::nullopt;
  return StepOf(shape, [r = *resizing](const Call& call) {
    ResizeGradient(call.workers, r, call.input(0), call.floats());
    return true;
  });
}

std::optional<Step> Transform(const Request& request) {
  const std::map<std::string, Warping::Outside> modes = {{"CONSTANT", Warping::kConstant},
                                                         {"NEAREST", Warping::kNearest},
                                                         {"REFLECT", Warping::kReflect},
                                                         {"WRAP", Warping::kWrap}};
  const auto mode = modes.find(request.node.Get<std::string>("fill_mode"));
  const std::string method = request.node.Get<std::string>("interpolation");
  const Shape &images = request.inputs[0].shape, &transforms = request.inputs[1].shape;
  const Shape to = ShapeInput(request, 2);
  if (!AreSides(SidesOf(request.inputs[0])) || !AreSides(to) || request.inputs[3].rank() ||
      (transforms != Shape{1, 8} && transforms != Shape{images[0], 8}) || mode == modes.end() ||
      (method != "BILINEAR" && method != "NEAREST")) {
    return std::nullopt;
  }
  const Warping warping{images[0],
                        images[1],
                        images[2],
                        images[3],
                        to[0],
                        to[1],
                        transforms[0] > 1 ? 8 : 0,
                        mode->second,
                        method == "BILINEAR"};
  return StepOf({images[0], to[0], to[1], images[3]}, [warping](const Call& call) {
    return Warp(call.workers, warping, call.input(0), call.input(1), *call.input(3), call.floats());
  });
}

TENON_KERNEL("ResizeBilinear", Forward);
TENON_KERNEL("ResizeBilinearGrad", Gradient);
TENON_KERNEL("ResizeNearestNeighbor", Forward);
TENON_KERNEL("ResizeNearestNeighborGrad", Gradient);
TENON_KERNEL("ImageProjectiveTransformV3", Transform);

}  // namespace
}  // namespace tenon::kernels
