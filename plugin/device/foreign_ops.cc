#include "plugin/device/foreign_ops.h"

#include <atomic>
#include <functional>
#include <set>

namespace tenon {
namespace {

// One for each library that was loaded. None is ever changed or freed.
struct Library {
  std::set<std::string, std::less<>> ops;
  const Library* earlier;
};

std::atomic<const Library*> latest{nullptr};

}  // namespace

void AddForeignOps(const std::vector<std::string>& ops) {
  if (ops.empty()) return;
  auto* library = new Library{{ops.begin(), ops.end()}, latest};
  while (!latest.compare_exchange_weak(library->earlier, library)) {
  }
}

bool IsForeignOp(std::string_view op) {
  for (const Library* library = latest; library; library = library->earlier) {
    if (library->ops.count(op)) return true;
  }
  return false;
}

}  // namespace tenon
