// Has values computed where they would be copied to.

#include <algorithm>
#include <utility>

#include "plugin/plan/patches.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

// As Epilogue::high, if the value is a ReLU of some kind; or 0.
float HighOf(const Value& value) {
  if (value.kind != Value::kMap) return 0;
  const std::string_view name = value.function->name;
  return name == "Relu" ? Epilogue::kInfinity : name == "Relu6" ? 6 : 0;
}

bool IsMove(const Value& value) {
  return value.kind == Value::kMap && value.function->name == "Move";
}

bool MayMove(const Value& source, const Value& copy) {
  return !source.home && !source.is_tensor && !source.is_sink && source.scope == copy.scope &&
         source.type == copy.type && IsAllOf(copy.operands[0], source);
}

// Grappler moves the ReLUs of an Inception block behind its concatenation, which costs a pass over
// memory. This has each part apply the ReLU in place of its copy.
void ReturnReluToParts(Values& values, int id, const Users& users, std::vector<bool>& is_live) {
  Value& relu = values[id];
  const int old = relu.operands[0].value;
  Value& assembly = values[old];
  const auto is_move = [&](int part) { return IsMove(values[part]); };
  if (assembly.kind != Value::kAssembly || relu.home || relu.variable >= 0 || relu.scope != 0 ||
      !relu.after.empty() || users[old].size() != 1 || !MayMove(assembly, relu) ||
      !std::all_of(assembly.after.begin(), assembly.after.end(), is_move))
    return;
  for (const int part : assembly.after) {
    values[part].function = relu.function;
    values[part].home->value = id;
    values[part].absorbed.push_back(relu.node);
  }
  assembly.shape = relu.shape;
  assembly.is_tensor = relu.is_tensor;
  assembly.is_sink = relu.is_sink;
  assembly.keeps = relu.keeps;
  relu = std::exchange(assembly, Value{Value::kNothing});
  is_live[old] = false;
}

// The distance between the view's rows of so many columns, if they are evenly spaced; or 0.
int64_t PitchOf(const View& view, int64_t columns) {
  const std::optional<View> rows = view.Reshape({view.count() / columns, columns});
  return rows && rows->strides[1] == 1 && rows->strides[0] > columns ? rows->strides[0] : 0;
}

// Returns whether the source of `copy`, a Move or a ReLU, now writes its part of the channels.
bool WriteChannels(Values& values, const Value& copy, const Users& users) {
  const int id = copy.operands[0].value;
  Value& call = values[id];
  if (call.kind != Value::kCall || !call.step->takes_pitch || call.terms[kResidual] >= 0 ||
      call.scope != 0 || users[id].size() != 1 || !MayMove(call, copy) ||
      (HighOf(copy) && call.high))
    return false;
  const int64_t columns = call.step->epilogue_columns;
  call.pitch = PitchOf(*copy.home, columns);
  if (!call.pitch) return false;
  call.home = copy.home;
  call.high = std::max(call.high, HighOf(copy));
  call.absorbed.insert(call.absorbed.end(), copy.absorbed.begin(), copy.absorbed.end());
  return true;
}

bool WriteWhole(Values& values, const Value& copy) {
  Value& source = values[CloneOrSelf(values, copy.operands[0].value)];
  if ((!source.is_fusible() && source.kind != Value::kCall && source.kind != Value::kAssembly) ||
      !MayMove(source, copy))
    return false;
  source.home = copy.home->Reshape(
      source.is_fusible() && source.kind != Value::kReduce ? source.domain : source.shape);
  return true;
}

}  // namespace

void ForwardHomes(Values& values, std::vector<bool>& is_live) {
  const auto is_assembly = [&](int id) {
    return is_live[id] && values[id].kind == Value::kAssembly;
  };
  Users users;
  for (int id = 0; id < values.size(); ++id) {
    if (users.empty() && is_assembly(id)) users = FindUsers(values, is_live);
    if (is_live[id] && !users.empty() && HighOf(values[id]))
      ReturnReluToParts(values, id, users, is_live);
  }
  for (int id = 0; id < values.size(); ++id) {
    Value& copy = values[id];
    if (!is_live[id] || !copy.home || copy.operands.size() != 1) continue;
    const bool is_copy = copy.kind == Value::kMap ? IsMove(copy) : copy.index == Value::kCopyCall;
    const bool has_moved = copy.home->is_dense()
                               ? is_copy && WriteWhole(values, copy)
                               : !users.empty() && (IsMove(copy) || HighOf(copy)) &&
                                     WriteChannels(values, copy, users);
    if (!has_moved) continue;
    values[CloneOrSelf(values, copy.operands[0].value)].absorbed.push_back(copy.node);
    copy.kind = Value::kNothing;
    copy.after = {copy.operands[0].value};
    copy.operands.clear();
    copy.home.reset();
  }
}

}  // namespace tenon::plan
