#include "plugin/check/run.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "plugin/check/check.h"
#include "plugin/check/code.h"
#include "plugin/check/signals.h"
#include "plugin/check/summary.h"

namespace tenon::check {
namespace {

constexpr size_t kFramesShown = 12;

// The mutex guards each run's allocations and reports too. It is recursive, because a signal may
// arrive while this thread holds it.
struct Running {
  std::recursive_mutex mutex;
  std::map<uint64_t, Run*> runs;
};

Running& TheRunning() {
  static auto* running = new Running;
  return *running;
}

std::atomic<uint64_t> last_id{0};
thread_local uint64_t current_id = 0;

std::string Element(ptrdiff_t offset, ptrdiff_t size) {
  return "element " + std::to_string((offset < 0 ? offset - size + 1 : offset) / size);
}

std::string Describe(const Access& access, const std::optional<View>& view) {
  if (!access.block) return access.what;
  const Block& block = *access.block;
  const char* const address = static_cast<const char*>(access.address);
  const std::string name = view ? view->name : block.label.empty() ? "scratch memory" : block.label;
  const std::string where = block.freed            ? " after the release of "
                            : address < block.data ? " before the start of "
                                                   : " past the end of ";
  const ptrdiff_t offset = address - (view ? view->data : block.data);
  const std::string byte =
      "byte " + std::to_string(offset) + " of " + std::to_string(view ? view->bytes : block.bytes);
  return access.what + where + name + ", at " +
         (view ? Element(offset, view->element_bytes) + " (" + byte + ")" : byte);
}

std::string Frames(const std::vector<const void*>& stack) {
  std::string text;
  for (size_t i = 0; i < std::min(stack.size(), kFramesShown); ++i) {
    const std::string code = DescribeCode(stack[i]);
    if (i && code.rfind("tenon::check::", 0) == 0) break;  // The rest is TensorFlow's executor.
    text += (i ? "\n    from:   " : "\n    at:     ") + code;
  }
  return text;
}

}  // namespace

Run::Run(const Op& op, bool checked, bool is_async)
    : op_(op), checked_(checked), is_async_(is_async), id_(++last_id) {
  CatchSignals();
  CountOp(op.type(), checked);
  std::lock_guard lock(TheRunning().mutex);
  TheRunning().runs[id_] = this;
}

Run::~Run() {
  std::lock_guard lock(TheRunning().mutex);
  TheRunning().runs.erase(id_);
}

Run::Scope::Scope(const Run& run) : outer_(std::exchange(current_id, run.id_)) {}
Run::Scope::~Scope() { current_id = outer_; }

uint64_t Run::CurrentId() { return current_id; }

void Run::NoteAllocation(const char* data) {
  std::lock_guard lock(TheRunning().mutex);
  const auto found = TheRunning().runs.find(current_id);
  if (found != TheRunning().runs.end()) found->second->allocated_.push_back(data);
}

std::optional<View> Run::ViewOf(const Block& block) const {
  if (block.freed) return std::nullopt;
  for (const std::vector<View>& views : {op_.Inputs(), op_.Outputs()}) {
    for (const View& view : views) {
      if (view.data >= block.data && view.data < block.data + block.bytes) return view;
    }
  }
  return std::nullopt;
}

Run* Run::Suspect(const Access& access, std::string& note) {
  const auto& runs = TheRunning().runs;
  if (const auto own = runs.find(current_id); own != runs.end()) return own->second;
  // A block that is freed outside any op may have been damaged long before.
  if (access.stack.empty()) {
    const auto owner = runs.find(access.block->owner);
    return owner == runs.end() ? nullptr : owner->second;
  }
  std::vector<std::string> libraries;
  for (const void* frame : access.stack) libraries.push_back(LibraryAt(frame));
  std::multimap<int, Run*, std::greater<>> ranked;
  for (const auto& [id, run] : runs) {
    const bool holds = access.block && (access.block->owner == id || run->ViewOf(*access.block));
    // Every worker's stack ends in TensorFlow, so the innermost frames count for most.
    const auto frame = std::find(libraries.begin(), libraries.end(), LibraryAt(run->op_.code()));
    if (!holds && frame == libraries.end()) continue;  // The thread is not one of this op's.
    ranked.emplace(1000 * holds + 2 * (libraries.end() - frame) + !run->is_async_, run);
  }
  if (ranked.empty()) return nullptr;
  const auto [first, last] = ranked.equal_range(ranked.begin()->first);
  for (auto other = std::next(first); other != last; ++other) {
    note += "\n    or in:  " + other->second->op_.type() + " (node " + other->second->op_.node() +
            "), which ran at the same time";
  }
  return first->second;
}

void Run::ReportAccess(const Access& access) {
  std::lock_guard lock(TheRunning().mutex);
  std::string note;
  if (Run* run = Suspect(access, note)) {
    const auto view = access.block ? run->ViewOf(*access.block) : std::nullopt;
    run->Record(Describe(access, view), access.stack, note);
  } else {
    PrintFault("tenon check: outside any op: " + Describe(access, {}) + Frames(access.stack));
  }
}

void Run::Record(const std::string& problem, const std::vector<const void*>& stack,
                 const std::string& note) {
  std::lock_guard lock(TheRunning().mutex);
  if (std::count(problems_.begin(), problems_.end(), problem)) return;
  problems_.push_back(problem);
  const std::string report = "tenon check: " + op_.type() + " (node " + op_.node() + ")" +
                             (checked_ ? ": " : ", on the CPU: ") + problem + note +
                             "\n    kernel: " + DescribeCode(op_.code()) + Frames(stack);
  PrintFault(report);
  if (first_report_.empty()) first_report_ = report;
}

void Run::Report(const std::string& problem) { Record(problem, {}, ""); }

bool Run::has_faults() const {
  std::lock_guard lock(TheRunning().mutex);
  return !problems_.empty();
}

void Run::RememberInputs() {
  for (const View& input : op_.Inputs()) copies_.emplace_back(input.data, input.data + input.bytes);
}

void Run::CheckInputsUnchanged() {
  const std::vector<View> inputs = op_.Inputs();
  for (size_t i = 0; i < copies_.size(); ++i) {
    const std::vector<char>& copy = copies_[i];
    if (!std::memcmp(copy.data(), inputs[i].data, copy.size())) continue;
    const auto at = std::mismatch(copy.begin(), copy.end(), inputs[i].data).first;
    Report("changed its " + inputs[i].name + ", in place, first at " +
           Element(at - copy.begin(), inputs[i].element_bytes));
  }
}

void Run::CheckMarks(const std::vector<View>& variables) {
  const auto check = [&](const char* data, const std::optional<View>& view) {
    const std::optional<Block> block = TheHeap().Find(data);
    // What it allocated and freed may be another's by now.
    if (!block || (!view && block->owner != id_)) return;
    if (const auto offset = TheHeap().TakeDamage(data)) {
      Report(Describe({"write", block, block->data + *offset}, view));
    }
  };
  for (const std::vector<View>& views : {op_.Inputs(), op_.Outputs(), variables}) {
    for (const View& view : views) check(view.data, view);
  }
  std::unique_lock lock(TheRunning().mutex);
  const std::vector<const char*> allocated = std::move(allocated_);
  lock.unlock();
  for (const char* data : allocated) check(data, std::nullopt);
}

void Run::CheckOutputsWritten(bool allowed) {
  for (const View& output : op_.Outputs()) {
    const std::optional<Block> block = TheHeap().Find(output.data);
    // An asynchronous kernel, or a worker, may allocate on a thread that has no run.
    const bool fresh = block && (block->owner == id_ || (is_async_ && !allowed && !block->owner));
    if (!fresh || (output.data - block->data) % 4) continue;
    const auto at = FindPoison(output.data, output.bytes, output.element_bytes, output.values);
    if (!at) continue;
    if (!allowed) Report("left " + output.name + ", unwritten at element " + std::to_string(*at));
    ClearPoison(output.data, output.bytes, output.element_bytes, output.values);
  }
}

std::string Run::Finish() {
  std::lock_guard lock(TheRunning().mutex);
  TheRunning().runs.erase(id_);
  if (!first_report_.empty()) TheHeap().CloseOpened();
  return first_report_;
}

}  // namespace tenon::check
