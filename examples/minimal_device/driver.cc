// Simulated hardware: memory behind an address translation, and a thread for each stream.

#include "examples/minimal_device/driver.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <new>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

namespace mini::driver {

using Clock = std::chrono::steady_clock;
using Task = std::function<Status()>;

struct Mark {
  struct Reached {
    Clock::time_point time;
    Status status;
  };
  std::shared_future<Reached> reached;
};

struct Stream {
  std::mutex mutex;
  std::condition_variable has_work;
  std::deque<Task> tasks;  // An empty task ends the thread.
  Status status;
  std::thread thread;
};

namespace {

struct Block {
  uint64_t size;
  std::unique_ptr<char[]> bytes;
};

struct Device {
  std::mutex memory_mutex;
  std::map<uintptr_t, Block> blocks;  // By device address.
  MemoryUsage usage = {/*capacity=*/int64_t{1} << 30};
  std::mutex streams_mutex;
  std::set<Stream*> streams;
};

// Never destroyed: TensorFlow leaves its streams running at exit.
Device& TheDevice() {
  static auto* device = new Device;
  return *device;
}

void* TryAllocate(uint64_t size) {
  Device& device = TheDevice();
  std::lock_guard lock(device.memory_mutex);
  MemoryUsage& usage = device.usage;
  if (size > static_cast<uint64_t>(usage.capacity - usage.in_use)) return nullptr;
  std::unique_ptr<char[]> bytes(new (std::nothrow) char[size]);
  if (!bytes) return nullptr;
  // The address is of pages that nobody may touch; the contents are elsewhere.
  void* address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  device.blocks[reinterpret_cast<uintptr_t>(address)] = {size, std::move(bytes)};
  ++usage.allocations;
  usage.in_use += size;
  usage.peak = std::max(usage.peak, usage.in_use);
  usage.largest = std::max<int64_t>(usage.largest, size);
  return address;
}

void Release(void* address) {
  Device& device = TheDevice();
  std::lock_guard lock(device.memory_mutex);
  const auto block = device.blocks.find(reinterpret_cast<uintptr_t>(address));
  if (block == device.blocks.end()) return;
  munmap(address, block->second.size);
  device.usage.in_use -= block->second.size;
  device.blocks.erase(block);
}

// Turns the device address of `count` values into a pointer that the simulation can use.
template <typename T>
Status Translate(T*& address, uint64_t count) {
  if (count == 0) return {};
  Device& device = TheDevice();
  std::lock_guard lock(device.memory_mutex);
  const auto start = reinterpret_cast<uintptr_t>(address);
  if (auto block = device.blocks.upper_bound(start); block != device.blocks.begin()) {
    const uint64_t offset = start - (--block)->first, size = block->second.size;
    if (offset < size && count <= (size - offset) / sizeof(T)) {
      address = reinterpret_cast<T*>(&block->second.bytes[offset]);
      return {};
    }
  }
  return {TF_INTERNAL, "illegal access to " + std::to_string(count * sizeof(T)) +
                           " bytes that are not inside one allocation"};
}

// MINI_DELAY_US holds each piece of device work back by a random time, to expose missing waits.
void Delay() {
  static const int limit = [] {
    const char* text = std::getenv("MINI_DELAY_US");
    if (!text) return 0L;
    char* end;
    const long value = std::strtol(text, &end, 10);
    if (!*end && value >= 0 && value <= 1000000) return value;
    std::fprintf(stderr, "mini: ignoring MINI_DELAY_US=%.40s: not from 0 to 1000000\n", text);
    return 0L;
  }();
  thread_local std::minstd_rand random(std::random_device{}());
  std::this_thread::sleep_for(std::chrono::microseconds(random() % (limit + 1)));
}

void Serve(Stream* stream) {
  while (true) {
    std::unique_lock lock(stream->mutex);
    stream->has_work.wait(lock, [&] { return !stream->tasks.empty(); });
    const Task task = std::move(stream->tasks.front());
    stream->tasks.pop_front();
    lock.unlock();
    if (!task) return;
    if (const Status status = task(); !status.ok()) {
      std::lock_guard relock(stream->mutex);
      if (stream->status.ok()) stream->status = status;
    }
  }
}

void Push(Stream* stream, Task task) {
  std::lock_guard lock(stream->mutex);
  stream->tasks.push_back(std::move(task));
  stream->has_work.notify_one();
}

void PushDeviceWork(const Launch& launch, Task work) {
  Push(launch.stream, [launch, work = std::move(work)]() -> Status {
    MINI_RETURN_IF_ERROR(GetStatus(launch.stream));
    Delay();
    const Status status = work();
    if (status.ok()) return {};
    return {status.code, "MINI: work queued by " + launch.origin + " failed: " + status.message};
  });
}

}  // namespace

void* Allocate(uint64_t bytes) {
  if (void* address = TryAllocate(bytes); address || bytes == 0) return address;
  SynchronizeDevice();  // Freed memory may only be waiting for the streams.
  return TryAllocate(bytes);
}

void Free(void* address) {
  if (!address) return;
  // Every stream gets a share, and the last to reach its own releases the memory.
  const std::shared_ptr<void> share(address, Release);
  std::lock_guard lock(TheDevice().streams_mutex);
  for (Stream* stream : TheDevice().streams) Push(stream, [share] { return Status(); });
}

MemoryUsage GetMemoryUsage() {
  std::lock_guard lock(TheDevice().memory_mutex);
  return TheDevice().usage;
}

Stream* CreateStream() {
  auto* stream = new Stream;
  stream->thread = std::thread(Serve, stream);
  std::lock_guard lock(TheDevice().streams_mutex);
  TheDevice().streams.insert(stream);
  return stream;
}

void DestroyStream(Stream* stream) {
  Synchronize(Record(stream));  // Free must know of the stream for as long as it has work.
  {
    std::lock_guard lock(TheDevice().streams_mutex);
    TheDevice().streams.erase(stream);
  }
  Push(stream, nullptr);
  stream->thread.join();
  delete stream;
}

Status GetStatus(Stream* stream) {
  std::lock_guard lock(stream->mutex);
  return stream->status;
}

Status SynchronizeDevice() {
  std::vector<Event> ends;
  {
    std::lock_guard lock(TheDevice().streams_mutex);
    for (Stream* stream : TheDevice().streams) ends.push_back(Record(stream));
  }
  Status failure;
  for (const Event& end : ends) {
    if (const Status status = Synchronize(end); !status.ok()) failure = status;
  }
  return failure;
}

Event Record(Stream* stream) {
  const auto promise = std::make_shared<std::promise<Mark::Reached>>();
  Event event = std::make_shared<Mark>(Mark{promise->get_future()});
  Push(stream, [=] {
    promise->set_value({Clock::now(), GetStatus(stream)});
    return Status();
  });
  return event;
}

bool IsComplete(const Event& event) {
  return event->reached.wait_for(Clock::duration::zero()) == std::future_status::ready;
}

Status Synchronize(const Event& event) { return event->reached.get().status; }

void Wait(Stream* stream, Event event) {
  Push(stream, [event = std::move(event)] { return Synchronize(event); });
}

uint64_t NanosecondsBetween(const Event& start, const Event& stop) {
  return std::chrono::nanoseconds(stop->reached.get().time - start->reached.get().time).count();
}

void AddHostCallback(Stream* stream, Task callback) { Push(stream, std::move(callback)); }

Status CopyNow(Direction direction, void* to, const void* from, uint64_t bytes) {
  auto* target = static_cast<char*>(to);
  auto* source = static_cast<const char*>(from);
  if (direction != Direction::kToHost) MINI_RETURN_IF_ERROR(Translate(target, bytes));
  if (direction != Direction::kToDevice) MINI_RETURN_IF_ERROR(Translate(source, bytes));
  if (bytes) std::memmove(target, source, bytes);
  return {};
}

void Copy(const Launch& launch, Direction direction, void* to, const void* from, uint64_t bytes) {
  PushDeviceWork(launch, [=] { return CopyNow(direction, to, from, bytes); });
}

void Fill(const Launch& launch, void* to, uint32_t pattern, uint64_t bytes) {
  PushDeviceWork(launch, [=]() -> Status {
    auto* target = static_cast<uint8_t*>(to);
    MINI_RETURN_IF_ERROR(Translate(target, bytes));
    for (uint64_t i = 0; i < bytes; ++i) target[i] = pattern >> (i % 4 * 8);
    return {};
  });
}

void AddScaled(const Launch& launch, float* to, const float* from, float scale, int64_t count) {
  PushDeviceWork(launch, [=]() mutable -> Status {
    MINI_RETURN_IF_ERROR(Translate(to, count));
    MINI_RETURN_IF_ERROR(Translate(from, count));
    for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
    return {};
  });
}

void GatherPatches(const Launch& launch, float* patches, const float* image, Axis rows,
                   Axis columns, int64_t channels) {
  PushDeviceWork(launch, [=]() mutable -> Status {
    const int64_t positions = rows.output * columns.output, taps = rows.window * columns.window;
    MINI_RETURN_IF_ERROR(Translate(patches, positions * taps * channels));
    MINI_RETURN_IF_ERROR(Translate(image, rows.input * columns.input * channels));
    const auto source = [](const Axis& axis, int64_t position, int64_t tap) {
      return position * axis.stride + tap * axis.dilation - axis.padding_before;
    };
    for (int64_t position = 0; position < positions; ++position) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t y = source(rows, position / columns.output, tap / columns.window);
        const int64_t x = source(columns, position % columns.output, tap % columns.window);
        const bool inside = y >= 0 && y < rows.input && x >= 0 && x < columns.input;
        patches = inside
                      ? std::copy_n(&image[(y * columns.input + x) * channels], channels, patches)
                      : std::fill_n(patches, channels, 0.0f);
      }
    }
    return {};
  });
}

void MatMul(const Launch& launch, float* c, const float* a, const float* b, int64_t m, int64_t k,
            int64_t n) {
  PushDeviceWork(launch, [=]() mutable -> Status {
    MINI_RETURN_IF_ERROR(Translate(c, m * n));
    MINI_RETURN_IF_ERROR(Translate(a, m * k));
    MINI_RETURN_IF_ERROR(Translate(b, k * n));
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        float sum = 0;
        for (int64_t p = 0; p < k; ++p) sum += a[i * k + p] * b[p * n + j];
        c[i * n + j] = sum;
      }
    }
    return {};
  });
}

}  // namespace mini::driver
