// Keeps packed weights from one step to the next.
//
// An entry holds a reference to the tensor that it was made from. TensorFlow's writers of resource
// variables first move to a new buffer if another reference exists, so an equal address means equal
// contents. Whoever writes regardless, or lets others do so, must say so through this header.

#ifndef TENON_PLUGIN_RUNTIME_WEIGHT_CACHE_H_
#define TENON_PLUGIN_RUNTIME_WEIGHT_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "plugin/compute/workers.h"

namespace tenon {

// Weights in the layout that some arithmetic reads best.
struct Packing {
  const std::string& name;  // Differs between any two packings of one tensor.
  int64_t floats;
  std::function<Scratch()> make;
  // Whether packing again for each call would cost only a few percent. Such weights are kept from
  // their second use on, and only while the cache is under a quarter of the rest of the process.
  bool saves_little = false;
};

struct ByteRange {
  bool Overlaps(const ByteRange& other) const;

  const void* data;
  size_t size;
};

// Drops what was packed from these bytes, and with it the cache's references to their tensors.
void ForgetWeights(const ByteRange& bytes);
// Drops everything. Memory that no running kernel uses is free when this returns.
void ForgetAllWeights();

// While one lives, code outside TensorFlow may write the bytes at any time, so they are not cached.
class ExposedBytes {
 public:
  explicit ExposedBytes(const ByteRange& bytes);
  ~ExposedBytes();
  ExposedBytes(const ExposedBytes&) = delete;
  ExposedBytes& operator=(const ExposedBytes&) = delete;

  const ByteRange bytes;
};

// One kernel's hold on the cache. Kernels that read the same weights share an entry, which goes
// with the last of them. Thread-safe.
class WeightSlot {
 public:
  struct Source {
    ByteRange bytes;
    std::function<std::shared_ptr<void>()> hold;  // Returns a new reference to the tensor.
  };

  // Returns null if all entries together would exceed `budget` bytes, if the machine is short of
  // memory, or if the weights have changed on each of the last few calls.
  std::shared_ptr<const float[]> Get(const Source& source, const Packing& packing, int64_t budget);

  struct Entry;

 private:
  std::mutex mutex_;
  std::shared_ptr<Entry> entry_;
  const void* last_data_ = nullptr;
  int misses_ = 0;  // In a row.
};

// For tests: replaces the function that says how many bytes the machine can still give.
void SetAvailableMemoryForTest(int64_t (*available)());

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_WEIGHT_CACHE_H_
