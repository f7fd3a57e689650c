// The minimal device, twice over and under the type GPU, so that TensorFlow runs the wheel's own
// GPU kernels on it.

#include <string>

#include "examples/minimal_device/platform.h"
#include "tests/cudnn/simulator/state.h"

namespace simulator {
namespace {

SP_PlatformFns mini_platform;
SP_StreamExecutor mini_executor;

void CreateStream(const SP_Device* device, SP_Stream* stream, TF_Status* status) {
  mini_executor.create_stream(device, stream, status);
  // TensorFlow makes a device's compute stream first, and then those for copies.
  const std::string counter = "streams_" + std::to_string(device->ordinal);
  if (Get(counter) == 0) AddComputeStream((*stream)->queue, device->ordinal);
  Add(counter, 1);
}

// New memory holds NaNs, so that a value which nobody wrote shows.
void Allocate(const SP_Device* device, uint64_t size, int64_t space, SP_DeviceMemoryBase* buffer) {
  mini_executor.allocate(device, size, space, buffer);
  const std::string nans(buffer->size, '\xff');
  driver::CopyNow(driver::Direction::kToDevice, buffer->opaque, nans.data(), nans.size());
}

void BlockUntilDone(const SP_Device* device, SP_Stream stream, TF_Status* status) {
  if (GpuOf(stream->queue)) Add("waits", 1);
  mini_executor.block_host_until_done(device, stream, status);
}

}  // namespace

extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  mini::InitPlatform(params, status);
  params->platform->name = "SIMULATOR";
  params->platform->type = "GPU";
  SP_PlatformFns& functions = *params->platform_fns;
  mini_platform = functions;
  functions.get_device_count = [](const SP_Platform*, int* count, TF_Status*) { *count = 2; };
  functions.create_device = [](const SP_Platform*, SE_CreateDeviceParams* out, TF_Status*) {
    *out->device = {SP_DEVICE_STRUCT_SIZE, nullptr, out->ordinal};
    out->device->hardware_name = "Simulated GPU";
  };
  functions.create_stream_executor = [](const SP_Platform* platform,
                                        SE_CreateStreamExecutorParams* out, TF_Status* status) {
    mini_platform.create_stream_executor(platform, out, status);
    mini_executor = *out->stream_executor;
    out->stream_executor->create_stream = CreateStream;
    out->stream_executor->allocate = Allocate;
    out->stream_executor->block_host_until_done = BlockUntilDone;
  };
}

}  // namespace simulator
