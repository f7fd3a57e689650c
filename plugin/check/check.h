// Checked mode, as the device's allocator sees it. When it is off, each hook is one test of
// `enabled`.

#ifndef TENON_PLUGIN_CHECK_CHECK_H_
#define TENON_PLUGIN_CHECK_CHECK_H_

#include <cstddef>
#include <string>

namespace tenon::check {

class Heap;

// Set by Start, before the first allocation, and never changed.
inline bool enabled = false;

// `describe` names what the calling thread is allocating, or returns "".
void Start(std::string (*describe)());

void* Allocate(size_t bytes, size_t alignment);
// Returns the size that was asked for.
size_t Free(void* data);

Heap& TheHeap();

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_CHECK_H_
