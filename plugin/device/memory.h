// The devices' one allocator and one copy routine. Device memory is host memory.

#ifndef TENON_PLUGIN_DEVICE_MEMORY_H_
#define TENON_PLUGIN_DEVICE_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "plugin/trace/trace.h"

namespace tenon {

// What TENON_DEVICES asks for.
int DeviceCount();

// One device's memory. Thread-safe.
class Memory {
 public:
  // In bytes as requested, without padding.
  struct Stats {
    int64_t allocations, in_use, peak, largest;
  };

  explicit Memory(std::optional<int64_t> limit) : limit_(limit) {}

  // The memory of one of DeviceCount() devices, each limited by TENON_MEMORY_LIMIT. It lives as
  // long as the process.
  static Memory& OfDevice(int device);

  // `alignment` is a power of two. Past the limit or what the machine has, the weight cache gives
  // way, and if that is not enough this returns null at once.
  void* Allocate(size_t bytes, size_t alignment);
  // Takes null, or what Allocate returned.
  void Free(void* data);

  // Counts bytes that the device holds but did not allocate. Returns false past the limit.
  bool Reserve(size_t bytes);
  void Unreserve(size_t bytes) { in_use_ -= bytes; }

  Stats stats() const { return {allocations_, in_use_, peak_, largest_}; }
  void ResetPeak();
  // The limit, or else the machine's memory.
  int64_t capacity() const;

 private:
  void* TryAllocate(size_t bytes, size_t alignment);
  // Adds to the bytes in use and returns the new sum, unless that would pass the limit.
  std::optional<int64_t> Claim(size_t bytes);
  void Record(size_t bytes, int64_t in_use);

  const std::optional<int64_t> limit_;
  std::atomic<int64_t> allocations_{0}, in_use_{0}, peak_{0}, largest_{0};
};

// Copies between ranges that may overlap, and counts the bytes for the trace.
void Copy(trace::Direction direction, void* to, const void* from, size_t bytes);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_MEMORY_H_
