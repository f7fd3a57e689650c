#include "plugin/plan/padding.h"

#include "plugin/ir/ops.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {

Padded WithoutPadding(const Values& values, const View& images) {
  const Value& whole = values.Of(images);
  if (whole.kind != Value::kAssembly || !ir::IsOneOf(*whole.node, {"Pad", "SpaceToBatchND"}) ||
      whole.shape != images.shape || !IsAllOf(images, whole)) {
    return {images};
  }
  const Value& middle = values[whole.after.back()];  // Surround lists the margins first.
  const bool is_copy =
      middle.kind == Value::kMap ? middle.function->name == "Move" : middle.kind == Value::kCall;
  if (!is_copy || middle.shape[0] != images.shape[0] || middle.shape[3] != images.shape[3])
    return {images};
  const int64_t pixel = middle.home->offset / images.shape[3];
  return {*middle.operands[0].Reshape(middle.shape), pixel / images.shape[2],
          pixel % images.shape[2]};
}

}  // namespace tenon::plan
