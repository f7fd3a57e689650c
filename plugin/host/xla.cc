#include "plugin/host/xla.h"

#include <memory>
#include <utility>

#include "plugin/device/cpu.h"
#include "plugin/device/delegate.h"
#include "plugin/device/stream_executor.h"
#include "plugin/host/kernels.h"
#include "plugin/trace/trace.h"
#include "tensorflow/compiler/jit/xla_kernel_creator.h"
#include "tensorflow/core/common_runtime/device_mgr.h"
#include "tensorflow/core/common_runtime/function.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/public/session_options.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// A twin of the device with a function runtime of its own, which the XLA kernel built on it refers
// to.
struct TwinRuntime {
  explicit TwinRuntime(tf::FunctionLibraryRuntime& original)
      : devices(NewCpuTwin(tf::SessionOptions(), *original.device())),
        functions(&devices, original.env(), original.config_proto(), original.graph_def_version(),
                  original.GetFunctionLibraryDefinition(), tf::OptimizerOptions()),
        runtime(functions.GetFLR(original.device()->name())) {}

  tf::StaticDeviceMgr devices;
  tf::ProcessFunctionLibraryRuntime functions;
  tf::FunctionLibraryRuntime* const runtime;
};

class XlaRouteKernel : public tf::AsyncOpKernel {
 public:
  XlaRouteKernel(tf::OpKernelConstruction* construction, std::unique_ptr<TwinRuntime> twin,
                 std::unique_ptr<tf::OpKernel> xla)
      : AsyncOpKernel(construction), twin_(std::move(twin)), xla_(std::move(xla)) {}

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    trace::SetRoute(trace::Route::kXla);
    if (tf::AsyncOpKernel* async = xla_->AsAsync())
      return async->ComputeAsync(context, std::move(done));
    xla_->Compute(context);
    done();
  }

 private:
  const std::unique_ptr<TwinRuntime> twin_;
  const std::unique_ptr<tf::OpKernel> xla_;
};

class Creator : public tf::XlaKernelCreator {
 public:
  // TensorFlow asks this before it builds any kernel, which is the only notice that a worker gets
  // of a guest in a graph that another process has prepared.
  bool CanCreateKernel(const tf::FunctionLibraryRuntime& runtime,
                       const std::shared_ptr<const tf::NodeProperties>& properties) const override {
    const tf::NodeDef& node = properties->node_def;
    if (node.attr().contains(kCpuLabelAttribute)) RegisterGuestKernel(node.op());
    return XlaKernelCreator::CanCreateKernel(runtime, properties);
  }

  absl::Status CreateKernel(tf::FunctionLibraryRuntime* runtime,
                            const std::shared_ptr<const tf::NodeProperties>& properties,
                            std::unique_ptr<tf::OpKernel>* kernel) const override {
    tf::Device& device = *runtime->device();
    std::unique_ptr<TwinRuntime> twin;
    if (device.device_type() == kDeviceType) twin = std::make_unique<TwinRuntime>(*runtime);
    TF_RETURN_IF_ERROR(
        XlaKernelCreator::CreateKernel(twin ? twin->runtime : runtime, properties, kernel));
    if (!twin) return absl::OkStatus();

    std::unique_ptr<tf::OpKernel> xla = std::move(*kernel);
    absl::Status status;
    tf::OpKernelConstruction construction(
        tf::DeviceType(kDeviceType), &device, device.GetAllocator({}), runtime,
        device.resource_manager(), properties, xla->input_memory_types(),
        xla->output_memory_types(), runtime->graph_def_version(), &status);
    xla = Delegate(&construction, std::move(xla), *twin->runtime->device(), Delegation::kToTwin);
    *kernel = std::make_unique<XlaRouteKernel>(&construction, std::move(twin), std::move(xla));
    return status;
  }
};

}  // namespace

// Registering a creator destroys the one before it, so ours inherits from TensorFlow's.
void RegisterXlaRoute() { tf::RegisterDefaultCustomKernelCreator(new Creator); }

}  // namespace tenon
