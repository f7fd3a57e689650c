#define DOCTEST_CONFIG_IMPLEMENT
#include "plugin/device/conformance/conformance.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace tenon::conformance {
namespace {

InitPlugin init_plugin;

}  // namespace

int Run(InitPlugin init, int argc, char** argv) {
  init_plugin = init;
  return doctest::Context(argc, argv).run();
}

Bytes Pattern(size_t size, int seed) {
  Bytes bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = (7 * i + seed) % 251;
  return bytes;
}

Plugin::Plugin() {
  registration_.major_version = SE_MAJOR;
  registration_.minor_version = SE_MINOR;
  registration_.patch_version = SE_PATCH;
  registration_.platform = &platform;
  registration_.platform_fns = &functions;
  Must(init_plugin, &registration_);
  SE_CreateDeviceFnsParams for_functions{SE_CREATE_DEVICE_FNS_PARAMS_STRUCT_SIZE, nullptr,
                                         &device_functions};
  Must(functions.create_device_fns, &platform, &for_functions);
  SE_CreateStreamExecutorParams for_executor{SE_CREATE_STREAM_EXECUTOR_PARAMS_STRUCT_SIZE, nullptr,
                                             &executor};
  Must(functions.create_stream_executor, &platform, &for_executor);
  Must(functions.create_timer_fns, &platform, &timer_functions);
  SE_CreateDeviceParams for_device{SE_CREATE_DEVICE_PARAMS_STRUCT_SIZE, nullptr, 0, device};
  Must(functions.create_device, &platform, &for_device);
}

Plugin::~Plugin() {
  // A case may have left a stream failed on purpose.
  Try(executor.synchronize_all_activity, device);
  for (const auto& release : releases_) release();
  functions.destroy_device(&platform, device);
  functions.destroy_timer_fns(&platform, &timer_functions);
  functions.destroy_stream_executor(&platform, &executor);
  functions.destroy_device_fns(&platform, &device_functions);
  registration_.destroy_platform_fns(&functions);
  registration_.destroy_platform(&platform);
}

SP_Stream Plugin::NewStream() {
  SP_Stream stream = nullptr;
  Must(executor.create_stream, device, &stream);
  releases_.push_back([=] { executor.destroy_stream(device, stream); });
  return stream;
}

SP_Event Plugin::NewEvent() {
  SP_Event event = nullptr;
  Must(executor.create_event, device, &event);
  releases_.push_back([=] { executor.destroy_event(device, event); });
  return event;
}

SP_DeviceMemoryBase* Plugin::NewBuffer(const Bytes& contents) {
  auto buffer = std::make_shared<SP_DeviceMemoryBase>();
  buffer->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
  executor.allocate(device, contents.size(), 0, buffer.get());
  REQUIRE(buffer->opaque != nullptr);
  REQUIRE(buffer->size == contents.size());
  releases_.push_back([=] { executor.deallocate(device, buffer.get()); });
  Must(executor.sync_memcpy_htod, device, buffer.get(), contents.data(), contents.size());
  return buffer.get();
}

uint8_t* Plugin::NewHostBuffer(const Bytes& contents) {
  auto* data = static_cast<uint8_t*>(executor.host_memory_allocate(device, contents.size()));
  REQUIRE(static_cast<void*>(data) != nullptr);
  releases_.push_back([=] { executor.host_memory_deallocate(device, data); });
  std::copy(contents.begin(), contents.end(), data);
  return data;
}

Bytes Plugin::Read(const SP_DeviceMemoryBase* buffer) {
  Bytes bytes(buffer->size);
  Must(executor.sync_memcpy_dtoh, device, bytes.data(), buffer, bytes.size());
  return bytes;
}

void Plugin::Then(SP_Stream stream, std::function<void(TF_Status*)> callback) {
  using Callback = decltype(callback);
  const auto call = [](void* argument, TF_Status* status) {
    const std::unique_ptr<Callback> owned(static_cast<Callback*>(argument));
    (*owned)(status);
  };
  REQUIRE(executor.host_callback(device, stream, call, new Callback(std::move(callback))));
}

void Plugin::Stall(SP_Stream stream) {
  Then(stream, [](TF_Status*) { std::this_thread::sleep_for(kStall); });
}

Outcome Plugin::Finish(SP_Stream stream) {
  if (executor.block_host_until_done) return Try(executor.block_host_until_done, device, stream);
  const SP_Event end = NewEvent();
  Must(executor.record_event, device, stream, end);
  Try(executor.block_host_for_event, device, end);
  return Try(executor.get_stream_status, device, stream);
}

TEST_CASE_FIXTURE(Plugin, "the platform has names that TensorFlow accepts") {
  for (const char* name : {platform.name, platform.type}) {
    REQUIRE(name != nullptr);
    const std::string text = name;
    CHECK((!text.empty() && text[0] != '_'));
    CHECK(text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == text.npos);
  }
}

TEST_CASE_FIXTURE(Plugin, "only the devices that were counted exist") {
  int count = 0;
  Must(functions.get_device_count, &platform, &count);
  REQUIRE(count >= 1);
  CHECK(device->ordinal == 0);
  for (const int ordinal : {-1, count}) {
    SP_Device absent{SP_DEVICE_STRUCT_SIZE};
    SE_CreateDeviceParams params{SE_CREATE_DEVICE_PARAMS_STRUCT_SIZE, nullptr, ordinal, &absent};
    CHECK(Try(functions.create_device, &platform, &params).code != TF_OK);
  }
}

TEST_CASE_FIXTURE(Plugin, "a device's optional figures are unset or positive") {
  CHECK(device_functions.struct_size > 0);
  if (const auto get = device_functions.get_numa_node) CHECK(get(device) >= -1);
  if (const auto get = device_functions.get_memory_bandwidth) CHECK(get(device) != 0);
  if (const auto get = device_functions.get_gflops) CHECK(get(device) != 0);
}

}  // namespace tenon::conformance
