// The ops on an ArrayContainer, and its stored form.

#include <algorithm>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "ops/array_container/array_container.h"
#include "ops/common/kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace tenon {
namespace {

using Context = tf::OpKernelContext;
using Reference = tf::core::RefCountPtr<ArrayContainer>;
using tf::shape_inference::InferenceContext;

// The stored form is three tensors: this version, each element's rank followed by its sizes, and
// all elements' values end to end. A later version must still read this one.
constexpr int64_t kStoredVersion = 1;

absl::Status CheckRank(Context& context, int input, const char* name, int rank) {
  const tf::TensorShape& shape = context.input(input).shape();
  if (shape.dims() == rank) return absl::OkStatus();
  return Invalid(name, " must have rank ", rank, ", but has shape ", shape.DebugString());
}

absl::StatusOr<int64_t> ScalarInput(Context& context, int input, const char* name) {
  TF_RETURN_IF_ERROR(CheckRank(context, input, name, 0));
  return context.input(input).scalar<int64_t>()();
}

absl::Status ScalarOutput(Context& context, int index, int64_t value) {
  TF_ASSIGN_OR_RETURN(tf::Tensor output, AllocateOutput(context, index, {}));
  output.scalar<int64_t>()() = value;
  return absl::OkStatus();
}

void CopyValues(const tf::Tensor& from, int64_t first, int64_t count, tf::Tensor& to, int64_t at) {
  if (count == 0) return;
  if (from.dtype() == tf::DT_STRING) {
    // Assigning a tstring that is a view would make another view.
    const auto* source = static_cast<const tf::tstring*>(from.data()) + first;
    auto* target = static_cast<tf::tstring*>(to.data()) + at;
    for (int64_t i = 0; i < count; ++i) target[i].assign(source[i].data(), source[i].size());
    return;
  }
  const int64_t size = tf::DataTypeSize(from.dtype());
  std::memcpy(static_cast<char*>(to.data()) + at * size,
              static_cast<const char*>(from.data()) + first * size, count * size);
}

// Elements are copies. An input may be a slice that keeps a far larger buffer alive, or memory
// that its owner goes on to change, such as a fed NumPy array or a v1 reference variable.
absl::StatusOr<tf::Tensor> NewElement(Context& context, const tf::Tensor& values, int64_t first,
                                      const tf::TensorShape& shape) {
  TF_ASSIGN_OR_RETURN(tf::Tensor element, AllocateTemp(context, values.dtype(), shape));
  CopyValues(values, first, shape.num_elements(), element, 0);
  return element;
}

absl::Status Concatenate(Context& context, int index, const std::vector<tf::Tensor>& elements,
                         const tf::TensorShape& shape) {
  TF_ASSIGN_OR_RETURN(tf::Tensor output, AllocateOutput(context, index, shape));
  int64_t at = 0;
  for (const tf::Tensor& element : elements) {
    CopyValues(element, 0, element.NumElements(), output, at);
    at += element.NumElements();
  }
  return absl::OkStatus();
}

// Handles own the container. The resource manager only knows its name, while it lives.
class CreateOp : public StatusKernel {
 public:
  explicit CreateOp(tf::OpKernelConstruction* construction) : StatusKernel(construction) {
    OP_REQUIRES_OK(construction, construction->GetAttr("T", &dtype_));
    // tf.saved_model.load replaces an empty name with the node's, which would merge private
    // containers. To any other it only adds a suffix, so they use the anonymous name instead.
    auto& name = (*node_.mutable_attr())["shared_name"];
    if (absl::StartsWith(name.s(), tf::ResourceHandle::ANONYMOUS_NAME)) name.set_s("");
  }

 private:
  absl::Status Run(Context& context) override {
    // A session keeps no tensor from one run to the next, so there the kernel holds a handle until
    // the session closes. Eager kernels are cached for good, and must not.
    const bool in_session = context.session_state() != nullptr;
    std::lock_guard lock(mutex_);
    if (in_session && kept_.IsRefCounting()) return Output(context, kept_);

    tf::ContainerInfo names;
    TF_RETURN_IF_ERROR(names.Init(context.resource_manager(), node_));
    TF_ASSIGN_OR_RETURN(Reference array, FindOrCreate(names));
    TF_RETURN_IF_ERROR(array->CheckType(dtype_));
    auto handle =
        tf::ResourceHandle::MakeRefCountingHandle(array.release(), context.device()->name());
    handle.set_container(names.container());
    handle.set_name(names.name());
    if (in_session) kept_ = handle;
    return Output(context, handle);
  }

  absl::StatusOr<Reference> FindOrCreate(const tf::ContainerInfo& names) const {
    // ResourceMgr has no LookupOrCreate for what it does not own.
    static std::mutex creating;
    std::lock_guard lock(creating);
    tf::ResourceMgr& manager = *names.resource_manager();
    while (true) {
      ArrayContainer* found = nullptr;
      if (manager.Lookup(names.container(), names.name(), &found).ok()) return Reference(found);
      Reference array(new ArrayContainer(dtype_));
      const absl::Status status =
          manager.CreateUnowned(names.container(), names.name(), array.get());
      if (status.ok()) return array;
      if (!absl::IsAlreadyExists(status)) return status;
      std::this_thread::yield();  // Another thread is freeing the last one of this name.
    }
  }

  static absl::Status Output(Context& context, const tf::ResourceHandle& handle) {
    TF_ASSIGN_OR_RETURN(tf::Tensor output, AllocateOutput(context, 0, {}));
    output.scalar<tf::ResourceHandle>()() = handle;
    return absl::OkStatus();
  }

  tf::NodeDef node_ = def();
  tf::DataType dtype_;
  std::mutex mutex_;
  tf::ResourceHandle kept_;
};

// An op whose first input is a handle, and whose attribute T, if any, must be the container's.
template <absl::Status (*kMethod)(Context&, ArrayContainer&)>
class MethodOp : public StatusKernel {
 public:
  explicit MethodOp(tf::OpKernelConstruction* construction) : StatusKernel(construction) {
    if (!construction->HasAttr("T")) return;
    OP_REQUIRES_OK(construction, construction->GetAttr("T", &dtype_));
  }

 private:
  absl::Status Run(Context& context) override {
    TF_RETURN_IF_ERROR(CheckRank(context, 0, "handle", 0));
    Reference array;
    TF_RETURN_IF_ERROR(
        tf::LookupResource(&context, context.input(0).scalar<tf::ResourceHandle>()(), &array));
    if (dtype_ != tf::DT_INVALID) TF_RETURN_IF_ERROR(array->CheckType(dtype_));
    const int64_t before = context.track_allocations() ? array->MemoryUsed() : 0;
    TF_RETURN_IF_ERROR(kMethod(context, *array));
    if (context.track_allocations()) {
      context.record_persistent_memory_allocation(array->MemoryUsed() - before);
    }
    return absl::OkStatus();
  }

  tf::DataType dtype_ = tf::DT_INVALID;
};

absl::Status GetSize(Context& context, ArrayContainer& array) {
  return ScalarOutput(context, 0, array.Size());
}

absl::Status GetMemoryUsed(Context& context, ArrayContainer& array) {
  return ScalarOutput(context, 0, array.MemoryUsed());
}

absl::Status Append(Context& context, ArrayContainer& array) {
  const tf::Tensor& value = context.input(1);
  TF_ASSIGN_OR_RETURN(tf::Tensor element, NewElement(context, value, 0, value.shape()));
  array.Append(std::move(element));
  return absl::OkStatus();
}

absl::Status Get(Context& context, ArrayContainer& array) {
  TF_ASSIGN_OR_RETURN(const int64_t index, ScalarInput(context, 1, "index"));
  TF_ASSIGN_OR_RETURN(const tf::Tensor element, array.Get(index));
  context.set_output(0, element);
  return absl::OkStatus();
}

absl::Status Set(Context& context, ArrayContainer& array) {
  TF_ASSIGN_OR_RETURN(const int64_t index, ScalarInput(context, 1, "index"));
  const tf::Tensor& value = context.input(2);
  TF_ASSIGN_OR_RETURN(tf::Tensor element, NewElement(context, value, 0, value.shape()));
  return array.Set(index, std::move(element));
}

absl::Status Stack(Context& context, ArrayContainer& array) {
  const std::vector<tf::Tensor> elements = array.Snapshot();
  for (size_t i = 1; i < elements.size(); ++i) {
    if (elements[i].IsSameSize(elements[0])) continue;
    return Invalid("Cannot stack element 0, of shape ", elements[0].shape().DebugString(),
                   ", with element ", i, ", of shape ", elements[i].shape().DebugString());
  }
  tf::TensorShape shape({static_cast<int64_t>(elements.size())});
  if (!elements.empty()) TF_RETURN_IF_ERROR(shape.AppendShapeWithStatus(elements[0].shape()));
  return Concatenate(context, 0, elements, shape);
}

absl::Status Clear(Context&, ArrayContainer& array) {
  array.Replace({});
  return absl::OkStatus();
}

absl::Status Export(Context& context, ArrayContainer& array) {
  const std::vector<tf::Tensor> elements = array.Snapshot();
  int64_t words = 0, values = 0;
  for (const tf::Tensor& element : elements) {
    words += 1 + element.dims();
    values += element.NumElements();
  }
  TF_RETURN_IF_ERROR(ScalarOutput(context, 0, kStoredVersion));
  TF_ASSIGN_OR_RETURN(tf::Tensor shapes, AllocateOutput(context, 1, {words}));
  int64_t* word = shapes.flat<int64_t>().data();
  for (const tf::Tensor& element : elements) {
    *word++ = element.dims();
    for (int axis = 0; axis < element.dims(); ++axis) *word++ = element.dim_size(axis);
  }
  return Concatenate(context, 2, elements, {values});
}

absl::Status Import(Context& context, ArrayContainer& array) {
  TF_ASSIGN_OR_RETURN(const int64_t version, ScalarInput(context, 1, "version"));
  if (version != kStoredVersion) {
    return Invalid("The ArrayContainer was stored in version ", version,
                   ", and this release of tensorflow-tenon reads version ", kStoredVersion);
  }
  TF_RETURN_IF_ERROR(CheckRank(context, 2, "shapes", 1));
  TF_RETURN_IF_ERROR(CheckRank(context, 3, "values", 1));
  absl::Span<const int64_t> words(context.input(2).flat<int64_t>().data(),
                                  context.input(2).NumElements());
  const tf::Tensor& values = context.input(3);
  const auto damaged = [](const char* why) {
    return Invalid("The stored ArrayContainer is damaged: ", why);
  };
  std::vector<tf::Tensor> elements;
  int64_t used = 0;
  while (!words.empty()) {
    const int64_t rank = words[0];
    tf::TensorShape shape;
    if (rank < 0 || rank >= static_cast<int64_t>(words.size()) ||
        rank > tf::TensorShape::MaxDimensions() ||
        !tf::TensorShape::BuildTensorShape(words.subspan(1, rank), &shape).ok()) {
      return damaged("it has an impossible shape");
    }
    if (shape.num_elements() > values.NumElements() - used) return damaged("it has too few values");
    TF_ASSIGN_OR_RETURN(elements.emplace_back(), NewElement(context, values, used, shape));
    used += shape.num_elements();
    words.remove_prefix(1 + rank);
  }
  if (used != values.NumElements()) return damaged("it has too many values");
  array.Replace(std::move(elements));
  return absl::OkStatus();
}

// A shape function from the ranks of the inputs and of the outputs.
constexpr int kAny = -1;
tf::OpShapeInferenceFn Ranks(std::vector<int> inputs, std::vector<int> outputs) {
  return [=](InferenceContext* c) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      tf::shape_inference::ShapeHandle unused;
      if (inputs[i] != kAny) TF_RETURN_IF_ERROR(c->WithRank(c->input(i), inputs[i], &unused));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      c->set_output(i, outputs[i] == kAny ? c->UnknownShape() : c->UnknownShapeOfRank(outputs[i]));
    }
    return absl::OkStatus();
  };
}

// Not resources or variants, through which a container could come to own itself.
constexpr char kElementType[] = "T: {numbertype, bool, string}";

REGISTER_OP("TenonArrayContainerCreate")
    .Output("handle: resource")
    .Attr(kElementType)
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .SetIsStateful()
    .SetShapeFn(Ranks({}, {0}));
TENON_REGISTER_KERNEL("TenonArrayContainerCreate", CreateOp);

// `signature` continues the op's definition after its handle.
#define TENON_METHOD(method, signature)                                                           \
  REGISTER_OP("TenonArrayContainer" #method).SetIsStateful().Input("handle: resource").signature; \
  TENON_REGISTER_KERNEL("TenonArrayContainer" #method, MethodOp<method>)

// Writers take any type, so that a wrong one gets the same error whatever it is.
TENON_METHOD(Append, Input("value: T").Attr("T: type").SetShapeFn(Ranks({0}, {})));
TENON_METHOD(Set,
             Input("index: int64").Input("value: T").Attr("T: type").SetShapeFn(Ranks({0, 0}, {})));
TENON_METHOD(
    Get,
    Input("index: int64").Output("value: T").Attr(kElementType).SetShapeFn(Ranks({0, 0}, {kAny})));
TENON_METHOD(GetSize, Output("size: int64").SetShapeFn(Ranks({0}, {0})));
TENON_METHOD(GetMemoryUsed, Output("bytes: int64").SetShapeFn(Ranks({0}, {0})));
TENON_METHOD(Stack, Output("values: T").Attr(kElementType).SetShapeFn(Ranks({0}, {kAny})));
TENON_METHOD(Clear, SetShapeFn(Ranks({0}, {})));
TENON_METHOD(Export, Output("version: int64")
                         .Output("shapes: int64")
                         .Output("values: T")
                         .Attr(kElementType)
                         .SetShapeFn(Ranks({0}, {0, 1, 1})));
TENON_METHOD(Import, Input("version: int64")
                         .Input("shapes: int64")
                         .Input("values: T")
                         .Attr(kElementType)
                         .SetShapeFn(Ranks({0, 0, 1, 1}, {})));

}  // namespace
}  // namespace tenon
