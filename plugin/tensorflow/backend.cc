#include "plugin/tensorflow/backend.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "plugin/check/check.h"
#include "plugin/device/watch.h"
#include "plugin/runtime/thread_scratch.h"
#include "plugin/runtime/thread_team.h"
#include "plugin/tensorflow/nodes.h"
#include "plugin/tensorflow/variables.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/kernels/tensor_list.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tenon {

KernelBackend::KernelBackend(tf::OpKernelContext& context, bool is_region)
    : context_(context),
      is_region_(is_region),
      is_watched_(is_region && (trace::Enabled() || check::enabled)),
      device_(context.device()->parsed_name().id),
      threads_(std::max(1, std::min(context.device()->tensorflow_cpu_worker_threads()->num_threads,
                                    tf::GetPerThreadMaxParallelism()))),
      memory_(Memory::OfDevice(device_)) {}

KernelBackend::~KernelBackend() {
  if (has_failed_) context_.SetStatus(status_);
}

void KernelBackend::SetStatus(absl::Status status) {
  std::lock_guard lock(mutex_);
  status_.Update(std::move(status));
  has_failed_ = true;
}

void KernelBackend::Fail(const ir::Node& node, const std::string& message) {
  SetStatus(absl::InternalError(
      absl::StrCat(message, "\n\t [[", tf::errors::FormatNodeNameForError(node.name), "]]")));
}

bool KernelBackend::failed() {
  tf::CancellationManager* const cancellation = context_.cancellation_manager();
  if (is_region_ && cancellation && cancellation->IsCancelled())
    SetStatus(absl::CancelledError("Operation was cancelled"));
  return has_failed_.load(std::memory_order_relaxed);
}

bool KernelBackend::is_checked() const { return check::enabled; }

void KernelBackend::Distribute(int64_t tasks, int threads, const TaskBody& body) {
  ThreadTeam::OfProcess().Run(tasks, threads, body);
}

Scratch KernelBackend::AllocateLasting(int64_t floats) {
  const auto free = [](void* owner, float* data) { static_cast<Memory*>(owner)->Free(data); };
  return {static_cast<float*>(memory_.Allocate(floats * sizeof(float), kAlignment)),
          {free, &memory_}};
}

Scratch KernelBackend::Allocate(int64_t floats) {
  Scratch scratch = check::enabled ? nullptr : TakeThreadScratch(floats);
  if (!scratch) scratch = AllocateLasting(floats);
  if (!scratch)
    SetStatus(absl::ResourceExhaustedError(absl::StrCat(
        "OOM when allocating ", floats * sizeof(float), " bytes of scratch on TENON")));
  return scratch;
}

TensorPtr KernelBackend::NewTensor(DType type, const Shape& shape) {
  tf::Tensor tensor;
  if (absl::Status status =
          context_.allocate_temp(DataTypeOf(type), tf::TensorShape(shape), &tensor);
      !status.ok()) {
    SetStatus(std::move(status));
    return nullptr;
  }
  return Wrap(std::move(tensor));
}

TensorPtr KernelBackend::NewConstant(DType type, const Shape& shape) {
  const TensorPtr tensor = Wrap(tf::Tensor(DataTypeOf(type), tf::TensorShape(shape)));
  tensor->is_constant = true;
  return tensor;
}

TensorPtr KernelBackend::ViewOf(const Tensor& tensor, int64_t offset, const Shape& sizes) {
  const tf::TensorShape shape(sizes);
  tf::Tensor part = Unwrap(tensor), view;
  if (shape.num_elements() != part.NumElements()) {
    CHECK(view.CopyFrom(part, {part.NumElements()}));
    part = view.Slice(offset, offset + shape.num_elements());
  }
  CHECK(view.CopyFrom(part, shape));
  return Wrap(std::move(view));
}

TensorPtr KernelBackend::NewList(const ListType& type, const std::vector<TensorPtr>& items) {
  tf::TensorList list;
  list.element_dtype = DataTypeOf(type.element_type);
  if (type.element_shape) list.element_shape = tf::PartialTensorShape(*type.element_shape);
  list.max_num_elements = type.most_items;
  list.tensors().reserve(items.size());
  for (const TensorPtr& item : items)
    list.tensors().push_back(item ? Unwrap(*item) : tf::Tensor(tf::DT_INVALID));
  tf::Tensor handle(tf::cpu_allocator(), tf::DT_VARIANT, {});
  handle.scalar<tf::Variant>()() = std::move(list);
  return Wrap(std::move(handle));
}

std::shared_ptr<Variable> KernelBackend::FindVariable(const Tensor& handle) {
  return ResourceVariable::Find(context_, Unwrap(handle));
}

std::vector<std::optional<Shape>> KernelBackend::InferShapes(
    const ir::Node& node, const std::vector<KnownInput>& inputs) {
  std::vector<std::optional<Shape>> shapes(node.output_types.size());
  const tf::OpRegistrationData* op = nullptr;
  // Internal ops are made after the last use that TensorFlow has for their shape functions.
  const bool is_trusted = node.op[0] != '_' || node.op == "_UnaryOpsComposition";
  if (!is_region_ || !is_trusted || !tf::OpRegistry::Global()->LookUp(node.op, &op).ok() ||
      !op->shape_inference_fn)
    return shapes;
  using HandleData = std::vector<std::pair<tf::PartialTensorShape, tf::DataType>>;
  std::vector<tf::PartialTensorShape> input_shapes;
  std::vector<const tf::Tensor*> values;
  std::vector<std::unique_ptr<HandleData>> handles;
  for (const KnownInput& input : inputs) {
    input_shapes.push_back(input.shape ? tf::PartialTensorShape(*input.shape)
                                       : tf::PartialTensorShape());
    values.push_back(input.value ? &Unwrap(*input.value) : nullptr);
    handles.emplace_back();
    if (input.variable_shape && !shapes.empty() && node.output_types[0] != DType::kOther)
      handles.back().reset(new HandleData{
          {tf::PartialTensorShape(*input.variable_shape), DataTypeOf(node.output_types[0])}});
  }
  const HostNode& host = HostNode::Of(node);
  tf::shape_inference::InferenceContext inference(host.graph_version(), host.definition(),
                                                  op->op_def, input_shapes, values, {}, handles);
  if (!inference.construction_status().ok() || !inference.Run(op->shape_inference_fn).ok())
    return shapes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const tf::shape_inference::ShapeHandle shape = inference.output(static_cast<int>(i));
    if (!inference.FullyDefined(shape)) continue;
    shapes[i].emplace();
    for (int j = 0; j < inference.Rank(shape); ++j)
      shapes[i]->push_back(inference.Value(inference.Dim(shape, j)));
  }
  return shapes;
}

tf::OpKernelContext::Params& KernelBackend::HostParams() {
  if (host_params_) return *host_params_;
  tf::OpKernelContext::Params& params = host_params_.emplace(*context_.params());
  params.input_alloc_attrs = {};
  params.forward_from_array = nullptr;
  params.outputs_required_array = nullptr;
  params.eigen_gpu_device = nullptr;  // The copy would delete it.
  params.track_allocations = false;
  return params;
}

bool KernelBackend::RunHost(const ir::Node& node, std::vector<TensorPtr>& inputs,
                            std::vector<TensorPtr>& outputs, HostRun how) {
  HostNode& host = HostNode::Of(node);
  const auto fail = [&](const absl::Status& status) {
    if (how != HostRun::kFolding)
      SetStatus(is_region_ ? tf::AttachDef(status, host.definition()) : status);
    return false;
  };
  const absl::StatusOr<tf::OpKernel*> kernel =
      host.Kernel(*context_.device(), context_.function_library(), context_.resource_manager());
  if (!kernel.ok()) return fail(kernel.status());
  absl::InlinedVector<tf::Tensor, 6> tensors;
  absl::InlinedVector<tf::TensorValue, 6> values;
  for (TensorPtr& input : inputs) tensors.push_back(Release(std::move(input)));
  for (tf::Tensor& tensor : tensors) values.emplace_back(&tensor);

  const int count = (*kernel)->num_outputs();
  if (static_cast<int>(output_attributes_.size()) < count) output_attributes_.resize(count);
  tf::OpKernelContext::Params& params = HostParams();
  params.op_kernel = *kernel;
  params.inputs = values;
  params.output_attr_array = output_attributes_.data();
  tf::OpKernelContext context(&params, count);
  if (how == HostRun::kStep) {
    static_cast<tf::Device*>(context_.device())->Compute(*kernel, &context);
  } else {
    (*kernel)->Compute(&context);
  }
  if (how == HostRun::kFallback) {
    trace::SetRoute(trace::Route::kHost);
    has_used_host_ = true;
  }
  if (!context.status().ok()) return fail(context.status());
  outputs.resize(count);
  for (int i = 0; i < count; ++i) {
    if (tf::Tensor* output = context.mutable_output(i)) outputs[i] = Wrap(std::move(*output));
  }
  return true;
}

void KernelBackend::Watch(const StepLabel& label, const std::function<void()>& step) {
  const std::string report = RunStep(device_, label, step);
  if (report.empty()) return;
  // It replaces any error that followed from it.
  std::lock_guard lock(mutex_);
  status_ = absl::InternalError(report);
  has_failed_ = true;
}

}  // namespace tenon
