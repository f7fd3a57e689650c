#include "plugin/plan/values.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "plugin/compute/isa.h"
#include "plugin/compute/tile_functions.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/copy.h"
#include "plugin/plan/patches.h"

namespace tenon::plan {
namespace {

// A transposed operand of up to this many elements is read one by one, and not copied first.
constexpr int64_t kFewElements = 256;
// A constant of up to this many elements is laid out while planning.
constexpr int64_t kSmallConstant = 1024;

size_t Hash(const Value& value) {
  size_t hash = value.kind * 31 + reinterpret_cast<uintptr_t>(value.function) + value.index;
  for (const View& operand : value.operands)
    hash = (hash * 31 + operand.value) * 31 + operand.offset;
  return hash * 31 + value.base.value + value.base.offset;
}

// Steps cannot be compared, so each kind of call that is interned has an `index` of its own.
bool AreEqual(const Value& a, const Value& b) {
  const auto packing = [](const Value& v) {
    return v.kind == Value::kPack ? v.step->packing->name : "";
  };
  return a.kind == b.kind && a.type == b.type && a.function == b.function && a.index == b.index &&
         a.operands == b.operands && a.shape == b.shape && a.scope == b.scope && a.base == b.base &&
         a.iteration_step == b.iteration_step && a.row_step == b.row_step &&
         a.reduction == b.reduction && a.kept_strides == b.kept_strides && a.divisor == b.divisor &&
         a.is_steady == b.is_steady && packing(a) == packing(b);
}

bool IsWhole(const View& view, const Value& value) {
  return view.offset == 0 && view.is_dense() && view.count() == ElementCount(value.shape);
}

bool HasOwnTensor(const Value& value) {
  return value.kind <= Value::kConstant || value.kind == Value::kList || value.variable >= 0 ||
         value.is_given;
}

// Whether neighbours in the last dimension lie apart, while those in another lie together.
bool IsTransposed(const View& view) {
  const auto last =
      std::find_if(view.strides.rbegin(), view.strides.rend(), [](int64_t s) { return s; });
  return last != view.strides.rend() && *last != 1 && std::count(last, view.strides.rend(), 1);
}

}  // namespace

std::optional<Shape> OrderInMemory(const std::vector<View>& views) {
  const auto leads = [](const View& view) {
    if (!IsTransposed(view) || view.count() <= kFewElements) return false;
    const Shape strides = view.Squeezed().strides;
    return std::all_of(strides.begin(), strides.end(), [](int64_t stride) { return stride > 0; });
  };
  const auto leader = std::find_if(views.begin(), views.end(), leads);
  if (leader == views.end()) return std::nullopt;
  Shape order(leader->rank());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](int64_t axis) {
    return leader->strides[axis] ? leader->strides[axis] : INT64_MAX;
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
  const auto is_hurt = [&](const View& view) { return IsTransposed(view.Permute(order)); };
  return std::any_of(views.begin(), views.end(), is_hurt) ? std::nullopt : std::optional(order);
}

int Values::Add(Value value) {
  for (const View& operand : value.operands) value.scope = std::max(value.scope, Of(operand).scope);
  for (const int earlier : value.after) value.scope = std::max(value.scope, list_[earlier].scope);
  if (!value.node) value.node = node;
  list_.push_back(std::move(value));
  return size() - 1;
}

int Values::Intern(Value value) {
  const int id = Add(std::move(value));
  const size_t hash = Hash(list_[id]);
  for (auto [at, end] = interned_.equal_range(hash); at != end; ++at) {
    if (!AreEqual(list_[at->second], list_[id])) continue;
    list_.pop_back();
    return at->second;
  }
  interned_.emplace(hash, id);
  return id;
}

void Values::Truncate(int size) {
  list_.erase(list_.begin() + size, list_.end());
  for (auto at = interned_.begin(); at != interned_.end();)
    at = at->second >= size ? interned_.erase(at) : std::next(at);
  for (auto at = clones.begin(); at != clones.end();)
    at = at->second.value >= size ? clones.erase(at) : std::next(at);
}

int Values::AddScope(int parent) {
  parents_.push_back(parent);
  return scopes() - 1;
}

View Values::Constant(TensorPtr tensor, bool is_uniform) {
  Value value{Value::kConstant, tensor->type, tensor->shape};
  value.index = reinterpret_cast<intptr_t>(tensor.get());
  // Equal numbers are one value, so that what two gradients compute from them is one too.
  if (IsFloat(tensor->type) && ElementCount(tensor->shape) == 1) {
    value.index = 0;
    std::memcpy(&value.index, tensor->data, tensor->bytes());
  }
  value.is_uniform = is_uniform && SizeOf(tensor->type);
  value.constant = std::move(tensor);
  const int id = Intern(std::move(value));
  View view = View::Dense(id, list_[id].shape);
  if (list_[id].is_uniform) view.strides.assign(view.rank(), 0);
  return view;
}

View Values::Scalar(double number, DType type) {
  const TensorPtr tensor = backend_.NewConstant(type, {});
  if (type == DType::kFloat64) {
    *static_cast<double*>(tensor->data) = number;
  } else {
    *static_cast<float*>(tensor->data) = static_cast<float>(number);
  }
  return Constant(tensor);
}

View Values::Zeros(DType type, const Shape& shape) {
  const TensorPtr tensor = backend_.NewConstant(type, {});
  std::memset(tensor->data, 0, tensor->bytes());
  return Constant(tensor).Broadcast(shape);
}

View Values::Integers(DType type, const Shape& shape, const Shape& elements) {
  const TensorPtr tensor = backend_.NewConstant(type, shape);
  for (size_t i = 0; i < elements.size(); ++i)  // Both architectures are little-endian.
    std::memcpy(static_cast<char*>(tensor->data) + i * SizeOf(type), &elements[i], SizeOf(type));
  return Constant(tensor);
}

std::optional<double> Values::Number(const View& view) const {
  const Value& value = list_[view.value];
  if (value.kind != Value::kConstant || !IsFloat(value.type) || !view.is_uniform() || !view.count())
    return std::nullopt;
  double numbers[kMaxLanes];
  TileFunctionsOf<double>::Get().load[static_cast<int>(value.type)](
      static_cast<const char*>(value.constant->data) + view.offset * SizeOf(value.type),
      {1, 1, 0, 0}, numbers);
  return numbers[0];
}

TensorPtr Values::Extract(const TensorPtr& whole, const View& view) {
  if (view.shape == whole->shape && view.offset == 0 && view.is_dense()) return whole;
  const TensorPtr tensor = backend_.NewConstant(whole->type, view.shape);
  const int64_t size = SizeOf(whole->type);
  for (int64_t i = 0, count = view.count(); i < count; ++i) {
    int64_t offset = view.offset;
    for (int64_t axis = view.rank(), rest = i; axis-- > 0; rest /= view.shape[axis])
      offset += rest % view.shape[axis] * view.strides[axis];
    std::memcpy(static_cast<char*>(tensor->data) + i * size,
                static_cast<char*>(whole->data) + offset * size, size);
  }
  return tensor;
}

View Values::ForLoop(const View& view) {
  if (!IsTransposed(view)) return view;
  View distinct = view;
  for (int i = 0; i < view.rank(); ++i) distinct.shape[i] = view.strides[i] ? view.shape[i] : 1;
  return distinct.count() <= kFewElements ? view : Copy(distinct).Broadcast(view.shape);
}

View Values::Map(std::string_view function, std::vector<View> operands, std::optional<DType> type) {
  const auto is_wide = [&](const View& view) { return Of(view).type == DType::kFloat64; };
  const DType precision =
      type == DType::kFloat64 || std::any_of(operands.begin(), operands.end(), is_wide)
          ? DType::kFloat64
          : DType::kFloat32;
  return Map(*Elementwise::Find(function, precision), std::move(operands),
             type.value_or(precision));
}

View Values::Map(const Elementwise& function, std::vector<View> operands, DType type) {
  if (const std::optional<Shape> order = OrderInMemory(operands)) {
    for (View& operand : operands) operand = operand.Permute(*order);
    return Map(function, std::move(operands), type).Permute(Inverse(*order));
  }
  const Shape shape = operands[0].shape;
  Value value{Value::kMap, type, Shape(shape.size(), 1)};
  // Along a dimension that every operand repeats, the result is computed once and repeated too.
  for (View& operand : operands) {
    if (IsTransposed(operand)) operand = ForLoop(operand);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (operand.strides[i]) value.shape[i] = shape[i];
    }
  }
  for (View& operand : operands) {
    operand.shape = value.shape;
    operand = operand.Squeezed();
  }
  value.domain = operands[0].shape;
  value.function = &function;
  value.operands = std::move(operands);
  View result{-1, shape, DenseStrides(value.shape)};
  result.value = Intern(std::move(value));
  return result;
}

View Values::Reduce(FusedLoop::Reduction::Kind kind, const View& operand, const Shape& kept,
                    double divisor) {
  if (kept == operand.shape) return operand;
  if (const std::optional<Shape> order = OrderInMemory({operand})) {
    const Shape in_order = View::Dense(-1, kept).Permute(*order).shape;
    return Reduce(kind, operand.Permute(*order), in_order, divisor).Permute(Inverse(*order));
  }
  Value value{Value::kReduce, Of(operand).type, kept, {ForLoop(operand).Squeezed()}};
  value.domain = value.operands[0].shape;
  value.kept_strides = View::Dense(-1, kept).Broadcast(operand.shape).Squeezed().strides;
  // On the domain of the loop that computes the operand, the two can be one pass.
  if (const View& input = value.operands[0];
      Of(input).kind == Value::kMap && IsWhole(input, Of(input))) {
    const Shape& domain = Of(input).domain;
    const std::optional<View> sums = View{-1, value.domain, value.kept_strides}.Reshape(domain);
    if (sums && domain != value.domain) {
      value.operands = {View::Dense(input.value, domain)};
      value.domain = domain;
      value.kept_strides = sums->strides;
    }
  }
  value.reduction = kind;
  value.divisor = divisor;
  return View::Dense(Intern(std::move(value)), kept);
}

View Values::Lookup(const View& table, const View& row_numbers) {
  const Shape shape{row_numbers.count(), table.shape[1]};
  Value value{Value::kLookup, DType::kFloat32, shape, {table, row_numbers}};
  value.domain = shape;
  return View::Dense(Add(std::move(value)), shape);
}

View Values::Call(kernels::Step step, Value call) {
  call.type = step.type;
  call.shape = step.shape;
  call.step = std::make_shared<const kernels::Step>(std::move(step));
  for (const View& operand : call.operands) call.scope = std::max(call.scope, Of(operand).scope);
  if (const auto& packing = call.step->packing) {
    const View& weights = call.operands[packing->input];
    const bool may_cache =
        call.is_steady && (HasOwnTensor(Of(weights)) || Of(weights).kind == Value::kPack);
    if (may_cache || Of(weights).scope < call.scope) {
      Value pack{Value::kPack, DType::kFloat32, {}, {weights}};
      pack.step = call.step;
      pack.is_steady = may_cache;
      pack.index = Of(weights).scope < call.scope;  // Whether it is made even if it is not cached.
      call.packed = Intern(std::move(pack));
      call.after.push_back(call.packed);
    }
  }
  const int id = call.index ? Intern(std::move(call)) : Add(std::move(call));
  for (const kernels::Step::Result& other : list_[id].step->others) {
    const int result = Add({Value::kResult, other.type, other.shape, {}, {id}});
    list_[id].keeps.push_back(result);
  }
  return View::Dense(id, list_[id].shape);
}

View Values::Call(kernels::Step step, std::vector<View> operands) {
  return Call(std::move(step), Value{Value::kCall, {}, {}, std::move(operands)});
}

void Values::ReplaceByCall(const std::vector<int>& ids, Value call) {
  call.keeps.assign(ids.begin() + 1, ids.end());
  for (const int id : ids) {
    Value value = id == ids[0] ? std::move(call) : Value{Value::kResult, {}, {}, {}, {ids[0]}};
    const Value& old = list_[id];
    value.type = old.type;
    value.shape = old.shape;
    value.scope = old.scope;
    value.home = old.home;
    value.is_tensor = old.is_tensor;
    value.is_sink = old.is_sink;
    if (!value.node) value.node = old.node;
    list_[id] = std::move(value);
  }
}

View Values::MatMul(const View& a, const View& b, int depth_rank, bool is_steady) {
  Value call{Value::kCall, {}, {}, {a, b}};
  call.matmul_depth_rank = depth_rank;
  call.is_steady = is_steady;
  return Call(kernels::MatMulStep({Of(a).type, a.shape, a.strides},
                                  {Of(b).type, b.shape, b.strides}, depth_rank),
              std::move(call));
}

Value Values::CopyValue(const View& source, bool has_dense_home) {
  const DType type = Of(source).type;
  const bool suits_loop =
      IsShortFloat(type) ? !has_dense_home : IsFloat(type) || type == DType::kBool;
  if (suits_loop && !IsTransposed(source)) {
    Value value{Value::kMap, type, source.shape, {source.Squeezed()}};
    value.domain = value.operands[0].shape;
    value.function = Elementwise::Find("Move", type == DType::kFloat64 ? type : DType::kFloat32);
    return value;
  }
  Value call{Value::kCall, type, source.shape, {source}};
  call.step = std::make_shared<const kernels::Step>(
      kernels::CopyStep({type, source.shape, source.strides}));
  call.index = Value::kCopyCall;
  return call;
}

View Values::Copy(const View& view) { return View::Dense(Intern(CopyValue(view)), view.shape); }

int Values::Place(const View& source, const View& home, int scope) {
  Value value =
      CopyValue(home.is_dense() || !IsTransposed(source) ? source : Copy(source), home.is_dense());
  value.home = home.Squeezed();
  value.scope = scope;
  return Add(std::move(value));
}

View Values::Assemble(const Shape& shape, const std::vector<Part>& parts) {
  Value assembly{Value::kAssembly, Of(parts[0].source).type, shape};
  for (const Part& part : parts) {
    if (part.source.count() == ElementCount(shape)) return Reshape(part.source, shape);
    if (part.source.count()) assembly.scope = std::max(assembly.scope, Of(part.source).scope);
  }
  for (const Part& part : parts) {
    if (part.source.count())
      assembly.after.push_back(Place(part.source, part.place, assembly.scope));
  }
  const int id = Add(std::move(assembly));
  for (const int part : list_[id].after) list_[part].home->value = id;
  return View::Dense(id, shape);
}

View Values::Dense(const View& view) { return view.is_dense() ? view : Copy(view); }

View Values::Reshape(const View& view, const Shape& shape) {
  const std::optional<View> same_memory = view.Reshape(shape);
  return same_memory ? *same_memory : *Copy(view).Reshape(shape);
}

View Values::ForMatMul(const View& view) {
  const View sizes = view.Squeezed();
  const auto& strides = sizes.strides;
  const bool reads_well =
      std::all_of(strides.begin(), strides.end(), [](int64_t s) { return s > 0; }) &&
      std::count(strides.end() - std::min(2, sizes.rank()), strides.end(), 1);
  return reads_well ? view : Dense(view);
}

View Values::Escape(const View& view) {
  const Value& value = Of(view);
  if (!SizeOf(value.type) || !value.has_shape) return view;
  if (view.count() == 0) return Constant(backend_.NewConstant(value.type, view.shape));
  if (value.is_uniform && view.count() == ElementCount(value.shape))
    return View::Dense(view.value, view.shape);
  const bool is_aligned =
      view.is_dense() && view.offset * SizeOf(value.type) % Backend::kAlignment == 0;
  if (value.kind == Value::kConstant && view.count() <= kSmallConstant)
    return Constant(Extract(value.constant, view));
  if (HasOwnTensor(value) && is_aligned) return view;
  const View whole = IsWhole(view, value) && value.kind != Value::kItem ? view : Copy(view);
  list_[CloneOrSelf(*this, whole.value)].is_tensor = true;
  return whole;
}

}  // namespace tenon::plan
