#include "plugin/host/xla.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/device/stream_executor.h"
#include "plugin/trace/trace.h"
#include "tensorflow/compiler/jit/xla_kernel_creator.h"
#include "tensorflow/core/common_runtime/device_mgr.h"
#include "tensorflow/core/common_runtime/function.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/public/session_options.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// A CPU, as far as XLA can tell, with another device's name, memory and resources.
class CpuTwin : public tf::ThreadPoolDevice {
 public:
  explicit CpuTwin(tf::Device& device)
      : ThreadPoolDevice(tf::SessionOptions(), device.name(),
                         tf::Bytes(device.attributes().memory_limit()), tf::DeviceLocality(),
                         device.GetAllocator({})),
        resources_(device.resource_manager()) {}

  tf::ResourceMgr* resource_manager() override { return resources_; }

 private:
  tf::ResourceMgr* const resources_;
};

// A CpuTwin with a function runtime of its own, which the XLA kernel built on it refers to.
struct TwinRuntime {
  explicit TwinRuntime(tf::FunctionLibraryRuntime& original)
      : devices(std::make_unique<CpuTwin>(*original.device())),
        functions(&devices, original.env(), original.config_proto(), original.graph_def_version(),
                  original.GetFunctionLibraryDefinition(), tf::OptimizerOptions()),
        runtime(functions.GetFLR(original.device()->name())) {}

  tf::StaticDeviceMgr devices;
  tf::ProcessFunctionLibraryRuntime functions;
  tf::FunctionLibraryRuntime* const runtime;
};

// One run of an XLA kernel, in a context of its own that names `device`.
class Launch {
 public:
  Launch(tf::OpKernelContext& outer, tf::OpKernel& kernel, tf::DeviceBase& device)
      : params_(*outer.params()),
        inputs_(params_.inputs.begin(), params_.inputs.end()),
        handles_(inputs_.size()) {
    // XLA refuses a variable of another device, and int32 variables always land on the CPU. The
    // CPU and this device share their resources, so only the handle's device name has to change.
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const tf::Tensor& input = *inputs_[i].tensor;
      if (input.dtype() != tf::DT_RESOURCE || input.NumElements() != 1) continue;
      tf::ResourceHandle handle = input.flat<tf::ResourceHandle>()(0);
      if (!SharesResources(handle.device(), device.name())) continue;
      handle.set_device(device.name());
      handles_[i] = tf::Tensor(tf::DT_RESOURCE, input.shape());
      handles_[i].flat<tf::ResourceHandle>()(0) = std::move(handle);
      inputs_[i] = tf::TensorValue(&handles_[i]);
    }
    params_.inputs = inputs_;
    params_.op_kernel = &kernel;
    params_.device = &device;
    params_.op_device_context = nullptr;
    params_.eigen_gpu_device = nullptr;  // The outer parameters own theirs.
    params_.track_allocations = false;
    context_.emplace(&params_, kernel.num_outputs());
  }

  tf::OpKernelContext* context() { return &*context_; }

  void MoveResultsTo(tf::OpKernelContext& outer) {
    if (!context_->status().ok()) return outer.SetStatus(context_->status());
    for (int i = 0; i < context_->num_outputs(); ++i) {
      if (tf::Tensor* output = context_->mutable_output(i)) outer.set_output(i, std::move(*output));
    }
  }

 private:
  static bool SharesResources(const std::string& owner, const std::string& user) {
    const auto shares = [](const std::string& name) {
      return absl::EndsWith(name, ":CPU:0") || absl::StrContains(name, ":TENON:");
    };
    return owner != user && shares(owner) && shares(user) &&
           tf::DeviceNameUtils::IsSameAddressSpace(owner, user);
  }

  tf::OpKernelContext::Params params_;
  std::vector<tf::TensorValue> inputs_;
  std::vector<tf::Tensor> handles_;
  std::optional<tf::OpKernelContext> context_;
};

class XlaRouteKernel : public tf::AsyncOpKernel {
 public:
  // `twin` is null on the CPU itself.
  XlaRouteKernel(tf::OpKernelConstruction* construction, std::unique_ptr<TwinRuntime> twin,
                 std::unique_ptr<tf::OpKernel> xla)
      : AsyncOpKernel(construction), twin_(std::move(twin)), xla_(std::move(xla)) {}

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    if (twin_) trace::SetRoute(trace::Route::kXla);
    auto* launch =
        new Launch(*context, *xla_, twin_ ? *twin_->runtime->device() : *context->device());
    auto finish = [launch, context, done = std::move(done)] {
      launch->MoveResultsTo(*context);
      delete launch;
      done();
    };
    if (tf::AsyncOpKernel* async = xla_->AsAsync()) {
      async->ComputeAsync(launch->context(), std::move(finish));
    } else {
      xla_->Compute(launch->context());
      finish();
    }
  }

 private:
  const std::unique_ptr<TwinRuntime> twin_;
  const std::unique_ptr<tf::OpKernel> xla_;
};

class Creator : public tf::XlaKernelCreator {
 public:
  absl::Status CreateKernel(tf::FunctionLibraryRuntime* runtime,
                            const std::shared_ptr<const tf::NodeProperties>& properties,
                            std::unique_ptr<tf::OpKernel>* kernel) const override {
    tf::Device& device = *runtime->device();
    std::unique_ptr<TwinRuntime> twin;
    if (device.device_type() == kDeviceType) twin = std::make_unique<TwinRuntime>(*runtime);
    TF_RETURN_IF_ERROR(
        XlaKernelCreator::CreateKernel(twin ? twin->runtime : runtime, properties, kernel));
    if (!twin && device.device_type() != tf::DEVICE_CPU) return absl::OkStatus();

    std::unique_ptr<tf::OpKernel> xla = std::move(*kernel);
    absl::Status status;
    tf::OpKernelConstruction construction(
        tf::DeviceType(device.device_type()), &device, device.GetAllocator({}), runtime,
        device.resource_manager(), properties, xla->input_memory_types(),
        xla->output_memory_types(), runtime->graph_def_version(), &status);
    *kernel = std::make_unique<XlaRouteKernel>(&construction, std::move(twin), std::move(xla));
    return status;
  }
};

}  // namespace

// Registering a creator destroys the one before it, so ours inherits from TensorFlow's.
void RegisterXlaRoute() { tf::RegisterDefaultCustomKernelCreator(new Creator); }

}  // namespace tenon
