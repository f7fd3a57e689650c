#include "plugin/check/check.h"

#include <pthread.h>

#include <algorithm>
#include <cstdio>

#include "plugin/check/heap.h"
#include "plugin/check/run.h"
#include "plugin/check/signals.h"
#include "plugin/check/summary.h"

namespace tenon::check {
namespace {

std::string (*describe_allocation)();

// A block takes up to three of the process's mappings, and a quarter is left for everything else.
size_t MostMappedBlocks() {
  size_t limit = 65530;
  if (FILE* file = std::fopen("/proc/sys/vm/max_map_count", "re")) {
    if (size_t value; std::fscanf(file, "%zu", &value) == 1) limit = value;
    std::fclose(file);
  }
  return limit / 4;
}

}  // namespace

Heap& TheHeap() {
  static auto* heap = new Heap(MostMappedBlocks());
  return *heap;
}

void Start(std::string (*describe)()) {
  describe_allocation = describe;
  enabled = true;
  const auto unlock = [] { TheHeap().mutex_for_fork().unlock(); };
  pthread_atfork([] { TheHeap().mutex_for_fork().lock(); }, unlock, unlock);
  SummarizeAtExit();
  CatchSignals();
}

void* Allocate(size_t bytes, size_t alignment) {
  char* data = TheHeap().Allocate(bytes, std::max<size_t>(alignment, 4), describe_allocation(),
                                  Run::CurrentId());
  if (data) Run::NoteAllocation(data);
  return data;
}

size_t Free(void* data) {
  const Block block = TheHeap().Find(data).value();
  if (const auto offset = TheHeap().TakeDamage(data)) {
    Run::ReportAccess({"write", block, block.data + *offset});
  }
  TheHeap().Free(data);
  return block.bytes;
}

}  // namespace tenon::check
