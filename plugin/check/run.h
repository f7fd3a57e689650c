// One run of one op in checked mode: what it was given, what it made, and what it did wrong.

#ifndef TENON_PLUGIN_CHECK_RUN_H_
#define TENON_PLUGIN_CHECK_RUN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugin/check/heap.h"
#include "plugin/check/poison.h"

namespace tenon::check {

// A tensor of plain numbers.
struct View {
  std::string name;  // Such as "input 0, float[2,3]".
  char* data;
  size_t bytes, element_bytes;
  Values values;
};

// Something that the running code must not have done.
struct Access {
  std::string what;            // "read", "write", or a signal's name.
  std::optional<Block> block;  // The block in or beside which it was, if any.
  const void* address = nullptr;
  std::vector<const void*> stack = {};  // Innermost first. Empty if it was noticed afterwards.
};

// What a Run asks of TensorFlow's op. Its methods may be called from any thread.
class Op {
 public:
  virtual ~Op() = default;
  virtual const std::string& type() const = 0;
  virtual const std::string& node() const = 0;
  virtual const void* code() const = 0;  // The kernel's function.
  virtual std::vector<View> Inputs() const = 0;
  virtual std::vector<View> Outputs() const = 0;  // Those that are set so far.
};

class Run {
 public:
  // `op` outlives the run. An op that is not `checked` has only its fatal signals traced.
  Run(const Op& op, bool checked, bool is_async);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  // While it lives, the run is this thread's. An asynchronous run may end first.
  class Scope {
   public:
    explicit Scope(const Run& run);
    ~Scope();

   private:
    const uint64_t outer_;
  };

  // The id of this thread's run, or 0. That run owns what the thread allocates.
  static uint64_t CurrentId();
  static void NoteAllocation(const char* data);

  // Reports it against this thread's run. On a worker thread, that is the likeliest of all runs,
  // and it may be none.
  static void ReportAccess(const Access& access);

  // Before the kernel. The caller keeps the inputs alive, and from being reused as outputs.
  void RememberInputs();

  // After the kernel.
  void CheckMarks(const std::vector<View>& variables);
  void CheckInputsUnchanged();
  // Unwritten elements become 0, and are a fault unless `allowed`.
  void CheckOutputsWritten(bool allowed);
  void Report(const std::string& problem);
  bool has_faults() const;
  // Returns the first report, or "".
  std::string Finish();

 private:
  void Record(const std::string& problem, const std::vector<const void*>& stack,
              const std::string& note);
  std::optional<View> ViewOf(const Block& block) const;
  static Run* Suspect(const Access& access, std::string& note);

  const Op& op_;
  const bool checked_, is_async_;
  const uint64_t id_;
  std::vector<const char*> allocated_;
  std::vector<std::vector<char>> copies_;
  std::vector<std::string> problems_;
  std::string first_report_;
};

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_RUN_H_
