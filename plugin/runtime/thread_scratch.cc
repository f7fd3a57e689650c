#include "plugin/runtime/thread_scratch.h"

#include <cstdlib>
#include <memory>
#include <vector>

namespace tenon {
namespace {

constexpr int64_t kAlignedFloats = 16, kFloats = kThreadScratchBytes / sizeof(float);

class Stack {
 public:
  Scratch Take(int64_t floats) {
    if (floats > kFloats - top_) return nullptr;
    if (!memory_) {
      void* data = nullptr;
      if (posix_memalign(&data, kAlignedFloats * sizeof(float), kThreadScratchBytes))
        return nullptr;
      memory_.reset(static_cast<float*>(data));
    }
    blocks_.push_back({top_, true});
    top_ += RoundUp(std::max<int64_t>(floats, 1), kAlignedFloats);
    const auto free = [](void* stack, float* data) { static_cast<Stack*>(stack)->Free(data); };
    return {memory_.get() + blocks_.back().start, {free, this}};
  }

 private:
  struct Block {
    int64_t start;
    bool is_used;
  };

  void Free(const float* data) {
    auto block = blocks_.rbegin();
    while (memory_.get() + block->start != data) ++block;
    block->is_used = false;
    for (; !blocks_.empty() && !blocks_.back().is_used; blocks_.pop_back())
      top_ = blocks_.back().start;
  }

  std::unique_ptr<float, decltype(&std::free)> memory_{nullptr, std::free};
  std::vector<Block> blocks_;
  int64_t top_ = 0;
};

}  // namespace

Scratch TakeThreadScratch(int64_t floats) {
  thread_local Stack stack;
  return stack.Take(floats);
}

}  // namespace tenon
