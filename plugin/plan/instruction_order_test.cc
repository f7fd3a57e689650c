#include "plugin/plan/instruction_order.h"

#include <doctest/doctest.h>

#include <string>

namespace tenon::plan {
namespace {

// Stores Neg(Abs(load 0)) and then Sqrt(Exp(load 1)), with the four interleaved, and sums the Abs.
std::string OrderOf(const std::map<int, std::vector<int>>& overwritten) {
  FusedLoop loop;
  loop.loads = {{{7}}, {{8}}};
  const auto find = [](const char* name) { return Elementwise::Find(name); };
  loop.instructions = {{find("Abs"), {0}},
                       {find("Exp"), {1}},
                       {find("Neg"), {2}, 0},
                       {find("Sqrt"), {3}, 1},
                       {nullptr, {2}, 0}};
  OrderInstructions(loop, overwritten);
  std::string order;
  for (const FusedLoop::Instruction& instruction : loop.instructions) {
    order += instruction.function ? instruction.function->name : "sum";
    order += std::to_string(instruction.arguments[0]) + " ";
  }
  return order;
}

TEST_CASE("an instruction comes just before the first that takes its result") {
  CHECK(OrderOf({}) == "Abs0 sum2 Neg2 Exp1 Sqrt5 ");
}

TEST_CASE("a variable's old value is still read before its new one is stored") {
  CHECK(OrderOf({{0, {8}}}) == "Exp1 Abs0 sum3 Neg3 Sqrt2 ");
}

}  // namespace
}  // namespace tenon::plan
