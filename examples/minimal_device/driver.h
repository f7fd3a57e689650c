// All that the plugin asks of the hardware. driver.cc simulates it, and is the one file that a
// vendor replaces. Every function is thread-safe.

#ifndef MINI_DRIVER_H_
#define MINI_DRIVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "examples/minimal_device/status.h"

namespace mini::driver {

struct MemoryUsage {
  int64_t capacity, allocations, in_use, peak, largest;
};

// Returns a device address, which the host cannot dereference, or null if memory is out.
void* Allocate(uint64_t bytes);
// Returns at once. The memory stays valid for all work queued so far, on any stream.
void Free(void* address);
MemoryUsage GetMemoryUsage();

// A queue of work, run in order. Its first failure stays: later device work is skipped, but
// events complete and host callbacks run.
struct Stream;
Stream* CreateStream();
void DestroyStream(Stream* stream);
Status GetStatus(Stream* stream);
Status SynchronizeDevice();

// A point in a stream's work.
struct Mark;
using Event = std::shared_ptr<const Mark>;
Event Record(Stream* stream);
bool IsComplete(const Event& event);
// Blocks until the event is complete, and returns its stream's status at that point.
Status Synchronize(const Event& event);
// Holds back the stream's later work until the event is complete, and passes on its failure.
void Wait(Stream* stream, Event event);
// Blocks until both are complete.
uint64_t NanosecondsBetween(const Event& start, const Event& stop);

void AddHostCallback(Stream* stream, std::function<Status()> callback);

// Where device work is queued, and what to name if it fails.
struct Launch {
  Stream* stream;
  std::string origin;
};

enum class Direction { kToDevice, kToHost, kOnDevice };
Status CopyNow(Direction direction, void* to, const void* from, uint64_t bytes);
void Copy(const Launch& launch, Direction direction, void* to, const void* from, uint64_t bytes);
// Repeats the four bytes of `pattern`.
void Fill(const Launch& launch, void* to, uint32_t pattern, uint64_t bytes);

// The device's arithmetic, on float32.

// A window that slides along one axis of an image.
struct Axis {
  int64_t input, window, stride, dilation, padding_before, output;
};

// to[i] += scale * from[i].
void AddScaled(const Launch& launch, float* to, const float* from, float scale, int64_t count);
// Writes what each position of the window covers in an HWC image as one row of `patches`.
void GatherPatches(const Launch& launch, float* patches, const float* image, Axis rows,
                   Axis columns, int64_t channels);
// Row-major c[m, n] = a[m, k] * b[k, n].
void MatMul(const Launch& launch, float* c, const float* a, const float* b, int64_t m, int64_t k,
            int64_t n);

}  // namespace mini::driver

#endif  // MINI_DRIVER_H_
