// Allocation, copies and fills.

#include <algorithm>
#include <cstring>

#include "plugin/device/conformance/conformance.h"

namespace tenon::conformance {
namespace {

constexpr size_t kSizes[] = {1, 255, 4096, (1 << 20) + 3};

TEST_CASE_FIXTURE(Plugin, "buffers are aligned for TensorFlow's allocators, and apart") {
  std::vector<SP_DeviceMemoryBase*> buffers;
  for (const size_t size : kSizes) buffers.push_back(NewBuffer(Pattern(size, size % 100)));
  for (const SP_DeviceMemoryBase* buffer : buffers) {
    CHECK(reinterpret_cast<uintptr_t>(buffer->opaque) % 256 == 0);
    CHECK(Read(buffer) == Pattern(buffer->size, buffer->size % 100));
  }
}

TEST_CASE_FIXTURE(Plugin, "an impossible allocation is null, which may be freed") {
  for (const uint64_t size : {uint64_t{1} << 60, ~uint64_t{0}}) {
    SP_DeviceMemoryBase buffer{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
    executor.allocate(device, size, 0, &buffer);
    CHECK(buffer.opaque == nullptr);
    executor.deallocate(device, &buffer);
    CHECK(executor.host_memory_allocate(device, size) == nullptr);
  }
}

TEST_CASE_FIXTURE(Plugin, "statistics follow an allocation") {
  constexpr int64_t kSize = 1 << 20;
  const auto sample = [&] {
    Must(executor.synchronize_all_activity, device);
    SP_AllocatorStats stats{SP_ALLOCATORSTATS_STRUCT_SIZE};
    REQUIRE(executor.get_allocator_stats(device, &stats));
    return stats;
  };
  const SP_AllocatorStats before = sample();
  SP_DeviceMemoryBase buffer{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
  executor.allocate(device, kSize, 0, &buffer);
  const SP_AllocatorStats during = sample();
  CHECK(during.num_allocs == before.num_allocs + 1);
  CHECK(during.bytes_in_use >= before.bytes_in_use + kSize);
  CHECK(during.largest_alloc_size >= kSize);

  int64_t free = -1, total = -1;
  REQUIRE(executor.device_memory_usage(device, &free, &total));
  CHECK(free > 0);
  CHECK(free <= total - kSize);

  // TensorFlow does not always pass the size back.
  buffer.size = 0;
  executor.deallocate(device, &buffer);
  const SP_AllocatorStats after = sample();
  CHECK(after.bytes_in_use == before.bytes_in_use);
  CHECK(after.peak_bytes_in_use >= during.bytes_in_use);
}

TEST_CASE_FIXTURE(Plugin, "unified memory, where offered, is both the host's and the device's") {
  if (!platform.supports_unified_memory) return;
  const Bytes bytes = Pattern(1000, 1);
  void* data = executor.unified_memory_allocate(device, bytes.size());
  REQUIRE(data != nullptr);
  std::memcpy(data, bytes.data(), bytes.size());
  const SP_DeviceMemoryBase view{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, data, bytes.size()};
  CHECK(Read(&view) == bytes);
  executor.unified_memory_deallocate(device, data);
}

TEST_CASE_FIXTURE(Plugin, "a blocking copy moves the bytes asked for and no more") {
  for (const size_t size : kSizes) {
    const SP_DeviceMemoryBase* from = NewBuffer(Pattern(size + 1, 1));
    SP_DeviceMemoryBase* to = NewBuffer(Bytes(size + 1, 255));
    Must(executor.sync_memcpy_dtod, device, to, from, size);
    Bytes expected = Pattern(size, 1);
    expected.push_back(255);
    CHECK(Read(to) == expected);
  }
}

TEST_CASE_FIXTURE(Plugin, "copies on a stream run in order, and do not keep their descriptors") {
  const SP_Stream stream = NewStream();
  for (const size_t size : kSizes) {
    const uint8_t* in = NewHostBuffer(Pattern(size, 2));
    uint8_t* out = NewHostBuffer(Bytes(size));
    SP_DeviceMemoryBase first = *NewBuffer(Bytes(size)), second = *NewBuffer(Bytes(size));
    Stall(stream);
    Must(executor.memcpy_htod, device, stream, &first, in, size);
    Must(executor.memcpy_dtod, device, stream, &second, &first, size);
    first = {};  // TensorFlow's are on its stack.
    Must(executor.memcpy_dtoh, device, stream, out, &second, size);
    second = {};
    REQUIRE(Finish(stream).code == TF_OK);
    CHECK(Bytes(out, out + size) == Pattern(size, 2));
  }
}

TEST_CASE_FIXTURE(Plugin, "an address inside a buffer can be used, as for a slice") {
  const Bytes bytes = Pattern(1024, 3);
  SP_DeviceMemoryBase part = *NewBuffer(bytes);
  part.opaque = static_cast<char*>(part.opaque) + 512;
  part.size = 100;
  CHECK(Read(&part) == Bytes(&bytes[512], &bytes[612]));
}

TEST_CASE_FIXTURE(Plugin, "fills write their pattern and no more") {
  const SP_Stream stream = NewStream();
  SP_DeviceMemoryBase* buffer = NewBuffer(Bytes(14, 9));
  const uint32_t word = 0x04030201;
  Must(executor.memset32, device, stream, buffer, word, 12);
  Must(executor.memset, device, stream, buffer, 7, 5);
  Must(executor.mem_zero, device, stream, buffer, 2);
  REQUIRE(Finish(stream).code == TF_OK);
  CHECK(Read(buffer) == Bytes{0, 0, 7, 7, 7, 2, 3, 4, 1, 2, 3, 4, 9, 9});
  CHECK(Try(executor.memset32, device, stream, buffer, word, 6).code != TF_OK);
}

TEST_CASE_FIXTURE(Plugin, "no bytes at a null address are a valid copy or fill") {
  const SP_Stream stream = NewStream();
  SP_DeviceMemoryBase empty{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
  Must(executor.memcpy_htod, device, stream, &empty, nullptr, 0);
  Must(executor.memcpy_dtod, device, stream, &empty, &empty, 0);
  Must(executor.memcpy_dtoh, device, stream, nullptr, &empty, 0);
  Must(executor.mem_zero, device, stream, &empty, 0);
  CHECK(Finish(stream).code == TF_OK);
}

TEST_CASE_FIXTURE(Plugin, "an overrun is an error, from the call or from its stream") {
  const Bytes bytes = Pattern(64, 4);
  SP_DeviceMemoryBase* small = NewBuffer(bytes);
  SP_DeviceMemoryBase* large = NewBuffer(Bytes(68));
  uint8_t* host = NewHostBuffer(Bytes(68));
  CHECK(Try(executor.sync_memcpy_htod, device, small, host, 68).code != TF_OK);
  CHECK(Try(executor.sync_memcpy_dtoh, device, host, small, 68).code != TF_OK);
  CHECK(Try(executor.sync_memcpy_dtod, device, small, large, 68).code != TF_OK);
  CHECK(Try(executor.sync_memcpy_dtod, device, large, small, 68).code != TF_OK);

  const auto fails = [&](auto callback, auto... arguments) {
    const SP_Stream stream = NewStream();
    return Try(callback, device, stream, arguments..., 68).code != TF_OK ||
           Finish(stream).code != TF_OK;
  };
  CHECK(fails(executor.memcpy_htod, small, host));
  CHECK(fails(executor.memcpy_dtoh, host, small));
  CHECK(fails(executor.memcpy_dtod, small, large));
  CHECK(fails(executor.memcpy_dtod, large, small));
  CHECK(fails(executor.mem_zero, small));
  CHECK(fails(executor.memset, small, 1));
  CHECK(fails(executor.memset32, small, 1));
  CHECK(Read(small) == bytes);
}

}  // namespace
}  // namespace tenon::conformance
