// For tests: a short way to write graphs, and a backend that needs no TensorFlow.

#ifndef TENON_PLUGIN_IR_TESTING_H_
#define TENON_PLUGIN_IR_TESTING_H_

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include "plugin/ir/backend.h"
#include "plugin/ir/ops.h"

namespace tenon::testing {

using ir::Edge;
using Floats = std::vector<float>;

struct TestTensor : Tensor {
  // It has exactly its size, so that a sanitizer sees any access beyond it.
  TestTensor(DType element_type, const Shape& sizes) {
    type = element_type;
    shape = sizes;
    memory.reset(std::malloc(std::max<int64_t>(bytes(), 1)), std::free);
    data = std::memset(memory.get(), 0xff, bytes());
  }
  // Taking a reference and dropping it orders this after other threads' reads, as TensorFlow's
  // count does.
  bool IsExclusive() const override {
    return std::shared_ptr(memory).use_count() == 2 && !is_constant;
  }
  bool IsBorrowed() const override { return false; }

  std::shared_ptr<void> memory;
  std::shared_ptr<Variable> variable;  // Of a handle.
};

template <typename T>
TensorPtr TensorOf(DType type, const Shape& shape, const std::vector<T>& elements) {
  const auto tensor = std::make_shared<TestTensor>(type, shape);
  std::copy(elements.begin(), elements.end(), static_cast<T*>(tensor->data));
  return tensor;
}

inline TensorPtr TensorOf(const Shape& shape, const Floats& elements) {
  return TensorOf(DType::kFloat32, shape, elements);
}

inline Floats FloatsOf(const Tensor& tensor) {
  const auto* data = static_cast<const float*>(tensor.data);
  return {data, data + ElementCount(tensor.shape)};
}

inline TensorPtr Share(const Tensor& tensor) {
  return std::make_shared<TestTensor>(static_cast<const TestTensor&>(tensor));
}

struct TestVariable : Variable {
  TensorPtr Snapshot(bool&) override {
    std::lock_guard lock(mutex);
    return Get();
  }
  const void* identity() const override { return this; }
  void Lock() override { mutex.lock(); }
  void Unlock() override { mutex.unlock(); }
  TensorPtr Get() override { return Share(*value); }
  bool IsExclusive() override { return value->IsExclusive(); }
  void Set(const Tensor& next) override { value = Share(next); }

  std::mutex mutex;
  TensorPtr value;
};

inline TensorPtr HandleOf(std::shared_ptr<Variable> variable) {
  const auto handle = std::make_shared<TestTensor>(DType::kResource, Shape());
  handle->variable = std::move(variable);
  return handle;
}

// Its host ops are Atan, Positive (the elements above 0), and AddV2 and Less of int32 scalars.
class TestBackend : public Backend {
 public:
  explicit TestBackend(int threads = 3) : threads_(threads) {}

  void Distribute(int64_t tasks, int threads, const TaskBody& body) override {
    std::atomic<int64_t> next{0};
    const auto work = [&] {
      for (int64_t task; (task = next++) < tasks;) body(task);
    };
    std::thread other(work);
    work();
    other.join();
  }

  Scratch Allocate(int64_t floats) override { return AllocateLasting(floats); }
  Scratch AllocateLasting(int64_t floats) override {
    void* data = nullptr;
    if (posix_memalign(&data, kAlignment, floats * sizeof(float))) return nullptr;
    std::memset(data, 0xff, floats * sizeof(float));
    return {static_cast<float*>(data), {[](void*, float* data) { std::free(data); }}};
  }

  std::vector<std::optional<Shape>> InferShapes(const ir::Node& node,
                                                const std::vector<KnownInput>& inputs) override {
    return {node.op == "Positive" ? std::nullopt : inputs[0].shape};
  }

  bool RunHost(const ir::Node& node, std::vector<TensorPtr>& inputs,
               std::vector<TensorPtr>& outputs, HostRun how) override {
    host_steps += how != HostRun::kFolding;
    if (inputs[0]->type == DType::kInt32 && ir::IsOneOf(node, {"AddV2", "Less"})) {
      const int32_t a = *static_cast<int32_t*>(inputs[0]->data),
                    b = *static_cast<int32_t*>(inputs[1]->data);
      outputs = {node.op == "Less" ? TensorOf<bool>(DType::kBool, {}, {a < b})
                                   : TensorOf<int32_t>(DType::kInt32, {}, {a + b})};
    } else if (ir::IsOneOf(node, {"Atan", "Positive"})) {
      Floats x = FloatsOf(*inputs[0]);
      for (float& element : x) element = node.op == "Atan" ? std::atan(element) : element;
      if (node.op == "Positive")
        x.erase(std::remove_if(x.begin(), x.end(), [](float e) { return e <= 0; }), x.end());
      outputs = {TensorOf(
          node.op == "Atan" ? inputs[0]->shape : Shape{static_cast<int64_t>(x.size())}, x)};
    } else {
      if (how != HostRun::kFolding) Fail(node, "no host kernel");
      return false;
    }
    return true;
  }

  TensorPtr NewTensor(DType type, const Shape& shape) override {
    ++new_tensors;
    return std::make_shared<TestTensor>(type, shape);
  }
  TensorPtr NewConstant(DType type, const Shape& shape) override {
    const TensorPtr tensor = std::make_shared<TestTensor>(type, shape);
    tensor->is_constant = true;
    return tensor;
  }
  TensorPtr ViewOf(const Tensor& tensor, int64_t offset, const Shape& shape) override {
    const TensorPtr view = Share(tensor);
    view->data = static_cast<char*>(view->data) + offset * SizeOf(view->type);
    view->shape = shape;
    view->is_constant = false;
    return view;
  }
  TensorPtr NewList(const ListType&, const std::vector<TensorPtr>&) override {
    return std::make_shared<TestTensor>(DType::kVariant, Shape());
  }
  std::shared_ptr<Variable> FindVariable(const Tensor& handle) override {
    return static_cast<const TestTensor&>(handle).variable;
  }

  int64_t memory_capacity() const override { return int64_t{1} << 32; }
  int threads() const override { return threads_; }
  bool is_watched() const override { return false; }
  bool is_checked() const override { return false; }
  void Watch(const StepLabel&, const std::function<void()>& step) override { step(); }
  void Fail(const ir::Node& node, const std::string& message) override {
    error = node.op + ": " + message;
  }
  bool is_out_of_memory() const override { return false; }
  bool failed() override { return !error.empty(); }

  int host_steps = 0, new_tensors = 0;
  std::string error;

 private:
  const int threads_;
};

class GraphWriter {
 public:
  using Attributes = std::map<std::string, ir::Attribute>;
  using Body = std::function<std::vector<Edge>(Edge counter, const std::vector<Edge>& variables,
                                               const std::vector<Edge>& invariants)>;

  Edge Argument(DType type = DType::kFloat32) { return {&graph.AddArgument(arguments_++, type)}; }
  void Result(const Edge& value) { graph.AddResult(results_++, value); }

  Edge Op(const std::string& op, std::vector<Edge> inputs,
          std::vector<DType> types = {DType::kFloat32}, Attributes attributes = {}) {
    ir::Node& node = graph.Add(op + "_" + std::to_string(graph.nodes.size()), op);
    node.inputs = std::move(inputs);
    node.output_types = std::move(types);
    node.attributes = std::move(attributes);
    node.attributes.emplace("element_dtype", DType::kFloat32);
    node.may_be_tuned = true;
    node.is_stateful = op.find("Variable") != std::string::npos;
    node.role = ir::IsPlumbing(node) ? ir::Role::kLight
                : op == "Atan"       ? ir::Role::kHost
                                     : ir::Role::kTuned;
    return {&node};
  }

  // With strides of 1, and padded to keep the size.
  Edge Convolution(const std::string& op, Edge images, Edge filter) {
    return Op(op, {images, filter}, {DType::kFloat32},
              {{"data_format", std::string("NHWC")},
               {"padding", std::string("SAME")},
               {"strides", Shape{1, 1, 1, 1}}});
  }

  // In a loop's body it waits for the iteration, as TensorFlow's constants do.
  Edge Constant(const TensorPtr& tensor) {
    const Edge edge =
        Op("Const", pivots_.empty() ? std::vector<Edge>() : std::vector{pivots_.back()},
           {tensor->type});
    tensor->is_constant = true;
    edge.node->constant = tensor;
    return edge;
  }
  Edge Integer(int32_t value) { return Constant(TensorOf<int32_t>(DType::kInt32, {}, {value})); }
  Edge Integers(const std::vector<int32_t>& values) {
    return Constant(TensorOf(DType::kInt32, {static_cast<int64_t>(values.size())}, values));
  }

  // What tf.while_loop is lowered to. Returns the variables' final values.
  std::vector<Edge> Loop(Edge count, std::vector<Edge> initial, std::vector<Edge> invariants,
                         const Body& body) {
    const std::string frame = "loop_" + std::to_string(graph.nodes.size());
    const auto enter = [&](const Edge& value, bool is_constant) {
      return Op("Enter", {value}, {value.type()},
                {{"frame_name", frame}, {"is_constant", int64_t{is_constant}}});
    };
    initial.push_back(Integer(0));
    std::vector<Edge> merges, variables, finals;
    for (const Edge& value : initial)
      merges.push_back(Op("Merge", {enter(value, false)}, {value.type(), DType::kInt32}));
    for (Edge& value : invariants) value = enter(value, true);
    const Edge test =
        Op("LoopCond", {Op("Less", {merges.back(), enter(count, true)}, {DType::kBool})},
           {DType::kBool});
    for (const Edge& merge : merges) {
      const Edge chosen = Op("Switch", {merge, test}, {merge.type(), merge.type()});
      finals.push_back(Op("Exit", {chosen}, {merge.type()}));
      variables.push_back(Op("Identity", {{chosen.node, 1}}, {merge.type()}));
    }
    const Edge counter = variables.back();
    pivots_.push_back({counter.node, Edge::kControl});
    std::vector<Edge> next = body(counter, variables, invariants);
    next.push_back(Op("AddV2", {counter, Integer(1)}, {DType::kInt32}));
    for (size_t i = 0; i < next.size(); ++i)
      merges[i].node->inputs.push_back(
          Op("NextIteration", {next[i], pivots_.back()}, {next[i].type()}));
    pivots_.pop_back();
    return finals;
  }

  ir::Graph graph;

 private:
  int arguments_ = 0, results_ = 0;
  std::vector<Edge> pivots_;
};

}  // namespace tenon::testing

#endif  // TENON_PLUGIN_IR_TESTING_H_
