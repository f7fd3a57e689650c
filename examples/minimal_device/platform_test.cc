// The cases that every device must pass, and what MINI adds to them by acting as hardware does.

#include "examples/minimal_device/platform.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <future>

#include "doctest/doctest.h"
#include "plugin/device/conformance/conformance.h"

namespace tenon::conformance {
namespace {

TEST_CASE_FIXTURE(Plugin, "the host cannot read a device address") {
  // The kernel reports as EFAULT what would be a segmentation fault here.
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const ssize_t written = write(ends[1], NewBuffer(Bytes(8))->opaque, 8);
  const int error = errno;
  CHECK(written == -1);
  CHECK(error == EFAULT);
  for (const int end : ends) close(end);
}

TEST_CASE_FIXTURE(Plugin, "work is queued, and memory freed meanwhile lasts until it has run") {
  const SP_Stream stream = NewStream(), other = NewStream();
  const SP_Event event = NewEvent();
  SP_DeviceMemoryBase* result = NewBuffer(Bytes(16));
  SP_DeviceMemoryBase scratch{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
  executor.allocate(device, 16, 0, &scratch);
  std::promise<void> gate;
  Then(stream, [open = gate.get_future().share()](TF_Status*) { open.wait(); });
  Must(executor.memset, device, stream, &scratch, 5, 16);
  Must(executor.memcpy_dtod, device, stream, result, &scratch, 16);
  Must(executor.record_event, device, stream, event);
  executor.deallocate(device, &scratch);

  CHECK(Finish(other).code == TF_OK);
  CHECK(executor.get_event_status(device, event) == SE_EVENT_PENDING);
  CHECK(Read(result) == Bytes(16));
  gate.set_value();
  CHECK(Finish(stream).code == TF_OK);
  CHECK(Read(result) == Bytes(16, 5));
}

TEST_CASE_FIXTURE(Plugin, "an allocation waits for freed memory before it fails") {
  Stall(NewStream());
  for (int round = 0; round < 2; ++round) {
    SP_DeviceMemoryBase most{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
    executor.allocate(device, mini::driver::GetMemoryUsage().capacity / 2 + 1, 0, &most);
    CHECK(most.opaque != nullptr);
    executor.deallocate(device, &most);
  }
}

TEST_CASE_FIXTURE(Plugin, "a failure skips later work, and a dependent copy out names its origin") {
  const SP_Stream compute = NewStream(), to_host = NewStream();
  SP_DeviceMemoryBase* buffer = NewBuffer(Bytes(4));
  Stall(compute);
  mini::driver::Fill({compute->queue, "the culprit"}, buffer->opaque, 0, 5);
  Must(executor.memset, device, compute, buffer, 1, 4);
  Must(executor.create_stream_dependency, device, to_host, compute);
  const Outcome outcome =
      Try(executor.memcpy_dtoh, device, to_host, NewHostBuffer(Bytes(4)), buffer, 4);
  CHECK(outcome.code == TF_INTERNAL);
  CHECK(outcome.message.find("queued by the culprit") != std::string::npos);
  CHECK(Read(buffer) == Bytes(4));
}

}  // namespace
}  // namespace tenon::conformance

int main(int argc, char** argv) {
  setenv("MINI_DELAY_US", "300", /*overwrite=*/0);
  return tenon::conformance::Run(mini::InitPlatform, argc, argv);
}
