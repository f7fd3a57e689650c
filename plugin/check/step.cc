#include "plugin/check/step.h"

#include "plugin/check/check.h"
#include "plugin/check/run.h"

namespace tenon::check {
namespace {

struct StepOp : Op {
  StepOp(const std::string& type, const std::string& node) : type_name(type), node_name(node) {}

  const std::string& type() const override { return type_name; }
  const std::string& node() const override { return node_name; }
  const void* code() const override { return reinterpret_cast<const void*>(&RunStep); }
  std::vector<View> Inputs() const override { return {}; }
  std::vector<View> Outputs() const override { return {}; }

  const std::string &type_name, &node_name;
};

}  // namespace

std::string RunStep(const std::string& type, const std::string& node,
                    const std::function<void()>& step) {
  if (!enabled) {
    step();
    return "";
  }
  const StepOp op(type, node);
  Run run(op, /*checked=*/true, /*is_async=*/false);
  Run::Scope scope(run);
  step();
  run.CheckMarks({});
  return run.Finish();
}

}  // namespace tenon::check
