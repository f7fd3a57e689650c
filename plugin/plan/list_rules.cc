// TensorLists. One that is made within a plan is a view of [length, ...], and costs nothing.

#include <algorithm>

#include "plugin/plan/lists.h"
#include "plugin/plan/planned_loop.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

using PartialShape = std::optional<Shape>;

// A list that is filled item by item outside a loop is copied each time, so it must be short.
constexpr int64_t kMostSetOutsideLoops = 2;

// Narrows `shape` by `other`, and returns whether the two are compatible.
bool MergeShapes(PartialShape& shape, const PartialShape& other) {
  if (!shape || !other) {
    if (other) shape = other;
    return true;
  }
  if (shape->size() != other->size()) return false;
  for (size_t i = 0; i < shape->size(); ++i) {
    if ((*shape)[i] < 0) (*shape)[i] = (*other)[i];
    if ((*other)[i] >= 0 && (*other)[i] != (*shape)[i]) return false;
  }
  return true;
}

// Narrows `shape` by an input that gives an element shape, where a scalar -1 says nothing.
bool MergeShapeInput(const Op& op, int index, PartialShape& shape) {
  const std::optional<Shape> sizes = op.in(index).rank() <= 1 ? op.Sizes(index) : std::nullopt;
  if (!sizes || std::any_of(sizes->begin(), sizes->end(), [](int64_t size) { return size < -1; }))
    return false;
  return op.in(index).rank() == 0 ? (*sizes)[0] == -1 : MergeShapes(shape, sizes);
}

// The shape of the list's items, if the list and that input settle it.
std::optional<Shape> ItemShape(const Op& op, const List& list, int shape_input) {
  PartialShape shape = list.type.element_shape;
  if (!MergeShapeInput(op, shape_input, shape) ||
      (list.items && !MergeShapes(shape, list.items->At(0, 0).shape)))
    return std::nullopt;
  return shape && IsReasonable(*shape) ? shape : std::nullopt;
}

std::optional<View> ItemsOf(const Op& op, const List& list, int shape_input) {
  const std::optional<Shape> shape = ItemShape(op, list, shape_input);
  if (!shape) return std::nullopt;
  return list.items ? *list.items
                    : op.values.Zeros(list.type.element_type, *shape).Insert(0, list.length);
}

std::optional<int64_t> ScalarInput(const Op& op, int index) {
  const std::optional<Shape> scalar = op.in(index).rank() == 0 ? op.Sizes(index) : std::nullopt;
  return scalar ? std::optional((*scalar)[0]) : std::nullopt;
}

std::optional<ListIndex> IndexInput(const Op& op, int index) {
  const Operand& operand = op.inputs[index];
  const std::optional<Shape> first =
      operand.view.rank() == 0 ? op.lowering.Position(operand.view) : std::nullopt;
  if (!first) return std::nullopt;
  return ListIndex{(*first)[0], operand.slope.empty() ? 0 : operand.slope[0]};
}

bool IsWithin(const Op& op, const ListIndex& index, int64_t length) {
  const int64_t iterations = index.step ? op.lowering.loop->iterations() : 1;
  if (iterations < 1 || std::abs(index.step) > INT32_MAX) return false;
  const int64_t last = index.first + (iterations - 1) * index.step;
  return std::min(index.first, last) >= 0 && std::max(index.first, last) < length;
}

// The first input, if it is a known list of the op's element type.
const List* ListInput(const Op& op) {
  const List* list = op.inputs[0].list.get();
  return list && list->type.element_type == op.node.Get<DType>("element_dtype") ? list : nullptr;
}

bool ReturnList(Op& op, std::optional<List> list) {
  return list && op.Return(std::make_shared<const List>(*std::move(list)));
}

bool Create(Op& op) {
  List list{{op.node.Get<DType>("element_dtype")}};
  const std::optional<int64_t> count = ScalarInput(op, 1);
  const bool is_empty = op.node.op == "EmptyTensorList";
  if (!SizeOf(list.type.element_type) || !count || *count < -is_empty ||
      !MergeShapeInput(op, 0, list.type.element_shape))
    return false;
  (is_empty ? list.type.most_items : list.length) = *count;
  return ReturnList(op, list);
}

bool FromTensor(Op& op) {
  if (!SizeOf(op.type(0)) || op.in(0).rank() == 0 || !op.in(0).count()) return false;
  List list{{op.type(0)}, op.in(0).shape[0], op.lowering.Plain(op.inputs[0])};
  return MergeShapeInput(op, 1, list.type.element_shape) &&
         Accepts(list, op.in(0).At(0, 0).shape) && ReturnList(op, list);
}

bool Stack(Op& op) {
  const List* list = ListInput(op);
  if (!list || list->variable >= 0 ||
      (op.Int("num_elements") != -1 && op.Int("num_elements") != list->length))
    return false;
  const std::optional<View> items = ItemsOf(op, *list, 1);
  return items && IsReasonable(items->shape) && op.Return(*items);
}

bool Length(Op& op) {
  const List* list = op.inputs[0].list.get();
  if (list && list->variable >= 0) op.lowering.loop->NoteLengthRead(list->variable);
  return list && op.Return(op.values.Integers(DType::kInt32, {}, {list->length}));
}

bool ElementShape(Op& op) {
  if (!op.inputs[0].list) return false;
  const PartialShape& shape = op.inputs[0].list->type.element_shape;
  const DType type = op.node.output_types[0];
  return op.Return(shape ? op.values.Integers(type, {static_cast<int64_t>(shape->size())}, *shape)
                         : op.values.Integers(type, {}, {-1}));
}

std::optional<Operand> ItemAt(Op& op, const List& list, const ListIndex& index, int shape_input) {
  const std::optional<View> items =
      IsWithin(op, index, list.length) ? ItemsOf(op, list, shape_input) : std::nullopt;
  if (!items) return std::nullopt;
  PlannedLoop* const loop = op.lowering.loop;
  if (list.variable >= 0 && !loop->NoteItemRead(list.variable, index)) return std::nullopt;
  if (index.step)
    return loop->Element(items->Slice(0, index.first, loop->iterations(), index.step));
  const View item = items->At(0, index.first);
  return list.variable >= 0 ? loop->CarryItem(list.variable, item) : item;
}

bool GetItem(Op& op) {
  const List* list = ListInput(op);
  const std::optional<ListIndex> index = IndexInput(op, 1);
  if (!list || !index || list->has_popped) return false;
  if (list->written_at) return *list->written_at == *index && op.Return(list->written);
  const std::optional<Operand> item = ItemAt(op, *list, *index, 2);
  return item && op.Return(*item);
}

bool PopBack(Op& op) {
  const List* list = ListInput(op);
  if (!list || list->variable < 0 || list->has_popped || list->written_at) return false;
  const std::optional<Operand> item = ItemAt(op, *list, {list->length - 1, -1}, 1);
  List shorter = *list;
  shorter.has_popped = true;
  return item && ReturnList(op, shorter) && op.Return(*item);
}

// Notes the one write of an iteration, which the loop makes into a sequence at its end.
bool WriteInLoop(Op& op, List list, const ListIndex& index, const Operand& item) {
  if (list.written_at || list.has_popped || std::abs(index.step) > 1) return false;
  list.written_at = index;
  list.written = item;
  return ReturnList(op, list);
}

bool IsItemFor(const List* list, const Operand& item) {
  return list && item.view.value >= 0 && Accepts(*list, item.view.shape);
}

bool SetItem(Op& op) {
  const List* list = ListInput(op);
  const std::optional<ListIndex> index = IndexInput(op, 1);
  if (!IsItemFor(list, op.inputs[2]) || !index) return false;
  const bool may_grow =
      op.Int("resize_if_index_out_of_bounds") && index->first <= list->length && index->step >= 0;
  if (!IsWithin(op, *index, may_grow ? INT32_MAX : list->length)) return false;
  if (list->variable >= 0) return WriteInLoop(op, *list, *index, op.inputs[2]);
  const bool is_cheap = !list->items || list->length <= kMostSetOutsideLoops;
  return !index->step && is_cheap && op.in(2).count() &&
         ReturnList(op, WithItems(op.values, *list, index->first,
                                  op.lowering.Plain(op.inputs[2]).Insert(0)));
}

bool PushBack(Op& op) {
  const List* list = ListInput(op);
  if (!IsItemFor(list, op.inputs[1]) || list->variable < 0) return false;
  List longer = *list;
  longer.has_pushed = true;
  const ListIndex index{list->length, 1};
  return IsWithin(op, index, list->type.most_items < 0 ? INT32_MAX : list->type.most_items) &&
         WriteInLoop(op, longer, index, op.inputs[1]);
}

bool ZerosLike(Op& op) {
  if (SizeOf(op.type(0))) return op.Return(op.values.Zeros(op.type(0), op.in(0).shape));
  if (!op.inputs[0].list || op.inputs[0].list->variable >= 0) return false;
  List list = *op.inputs[0].list;
  list.type.most_items = -1;
  if (list.items) list.items = op.values.Zeros(list.type.element_type, list.items->shape);
  return ReturnList(op, list);
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"EmptyTensorList", {Create, Rule::kList}},
    {"TensorListElementShape", {ElementShape, Rule::kList}},
    {"TensorListFromTensor", {FromTensor, Rule::kList}},
    {"TensorListGetItem", {GetItem, Rule::kList}},
    {"TensorListLength", {Length, Rule::kList}},
    {"TensorListPopBack", {PopBack, Rule::kList}},
    {"TensorListPushBack", {PushBack, Rule::kList}},
    {"TensorListReserve", {Create, Rule::kList}},
    {"TensorListSetItem", {SetItem, Rule::kList}},
    {"TensorListStack", {Stack, Rule::kList}},
    {"ZerosLike", {ZerosLike, Rule::kList}},
});

}  // namespace

bool Accepts(const List& list, const Shape& item) {
  PartialShape shape = list.type.element_shape;
  return MergeShapes(shape, item) && (!list.items || list.items->At(0, 0).shape == item);
}

std::optional<List> WithItems(Values& values, List list, int64_t begin, const View& items) {
  const int64_t end = begin + items.shape[0], length = std::max(list.length, end);
  Shape shape = items.shape;
  shape[0] = length;
  if (!IsReasonable(shape)) return std::nullopt;
  if (items.shape[0] == length) {
    list.items = items;
  } else if (IsFloat(list.type.element_type) && items.count()) {
    const View whole = View::Dense(-1, shape);
    const View old = list.items ? *list.items : values.Zeros(list.type.element_type, shape);
    list.items = values.Assemble(
        shape, {{old.Slice(0, 0, begin), whole.Slice(0, 0, begin)},
                {items, whole.Slice(0, begin, end - begin)},
                {old.Slice(0, end, length - end), whole.Slice(0, end, length - end)}});
  } else {
    return std::nullopt;
  }
  list.length = length;
  return list;
}

}  // namespace tenon::plan
