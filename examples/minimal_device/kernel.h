// What the kernels share. Each object that the C API hands over gets an owner at once.

#ifndef MINI_KERNEL_H_
#define MINI_KERNEL_H_

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "examples/minimal_device/driver.h"
#include "examples/minimal_device/platform.h"
#include "examples/minimal_device/status.h"
#include "tensorflow/c/kernels.h"

namespace mini {

// Whether this TensorFlow exports the C functions for variables.
bool HasVariableFunctions();
void RegisterVariableKernels();
void RegisterConv2D();

struct TensorDeleter {
  void operator()(TF_Tensor* tensor) const { TF_DeleteTensor(tensor); }
};

// One reference to a tensor's buffer.
using Tensor = std::unique_ptr<TF_Tensor, TensorDeleter>;
using Shape = std::vector<int64_t>;

// A device address: for the driver, never to be dereferenced.
inline float* Floats(const Tensor& tensor) {
  return static_cast<float*>(TF_TensorData(tensor.get()));
}

inline Shape ShapeOf(const Tensor& tensor) {
  Shape shape(TF_NumDims(tensor.get()));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = TF_Dim(tensor.get(), i);
  return shape;
}

inline Status GetInput(TF_OpKernelContext* context, int index, Tensor& input) {
  TF_Tensor* tensor = nullptr;
  const Status status = Call(TF_GetInput, context, index, &tensor);
  input.reset(tensor);
  return status;
}

// The op's stream, with the op's name for a failure that shows only after it has returned.
inline Status GetLaunch(TF_OpKernelContext* context, const char* op, driver::Launch& launch) {
  const TF_StringView node = TF_GetOpKernelName(context);
  launch.origin = std::string(op) + " (node '" + std::string(node.data, node.len) + "')";
  return Call([&](TF_Status* status) {
    if (const SP_Stream stream = TF_GetStream(context, status)) launch.stream = stream->queue;
  });
}

// Passes a failure to TF_OpKernelContext_Failure or TF_OpKernelConstruction_Failure.
template <typename Context>
void Report(void (*fail)(Context*, TF_Status*), Context* context, const Status& status) {
  if (status.ok()) return;
  const StatusPtr failure = NewStatus();
  status.CopyTo(failure.get());
  fail(context, failure.get());
}

// Registers a class with a name `kOp`, `Status Init(TF_OpKernelConstruction*)`, and a
// `Status Compute(TF_OpKernelContext*) const` that several threads may call at once.
// `float_attribute` names a type attribute that must be float32, and `host_argument` an input that
// must stay in host memory. Either may be null.
template <typename Kernel>
void Register(const char* float_attribute, const char* host_argument = nullptr) {
  TF_KernelBuilder* builder = TF_NewKernelBuilder(
      Kernel::kOp, kDeviceType,
      [](TF_OpKernelConstruction* construction) -> void* {
        auto* kernel = new Kernel;
        Report(TF_OpKernelConstruction_Failure, construction, kernel->Init(construction));
        return kernel;
      },
      [](void* kernel, TF_OpKernelContext* context) {
        Report(TF_OpKernelContext_Failure, context, static_cast<Kernel*>(kernel)->Compute(context));
      },
      [](void* kernel) { delete static_cast<Kernel*>(kernel); });
  if (host_argument) TF_KernelBuilder_HostMemory(builder, host_argument);
  Status status;
  if (float_attribute)
    status = Call(TF_KernelBuilder_TypeConstraint, builder, float_attribute, TF_FLOAT);
  if (status.ok()) {
    status = Call(TF_RegisterKernelBuilder, Kernel::kOp, builder);  // This takes the builder.
  } else {
    TF_DeleteKernelBuilder(builder);
  }
  if (!status.ok()) std::fprintf(stderr, "mini: no %s: %s\n", Kernel::kOp, status.message.c_str());
}

}  // namespace mini

#endif  // MINI_KERNEL_H_
