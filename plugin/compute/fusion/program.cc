#include "plugin/compute/fusion/program.h"

#include <algorithm>
#include <charconv>
#include <string_view>

namespace tenon::fusion {
namespace {

template <typename Number>
void Write(const std::vector<Number>& numbers, std::string& text) {
  text += " " + std::to_string(numbers.size());
  for (const Number number : numbers) text += " " + std::to_string(number);
}

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  std::string_view Word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \n"));
    rest_.remove_prefix(std::min(word.size() + 1, rest_.size()));
    return word;
  }

  template <typename Number>
  bool Read(Number& number) {
    const std::string_view word = Word();
    return std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc();
  }

  template <typename Number>
  bool Read(std::vector<Number>& numbers) {
    size_t size = 0;
    if (!Read(size) || size > rest_.size()) return false;
    numbers.resize(size);
    return std::all_of(numbers.begin(), numbers.end(), [this](Number& n) { return Read(n); });
  }

 private:
  std::string_view rest_;
};

bool AllBelow(const std::vector<int>& slots, size_t end) {
  return std::all_of(slots.begin(), slots.end(), [&](size_t slot) { return slot < end; });
}

}  // namespace

std::string Program::Serialize() const {
  std::string text = (has_head ? "head " : "plain ") + std::to_string(inputs);
  Write(outputs, text);
  for (const Instruction& instruction : instructions) {
    text += "\n" + instruction.op;
    Write(instruction.arguments, text);
    Write(instruction.attribute, text);
  }
  return text;
}

std::optional<Program> Program::Parse(const std::string& text) {
  Reader reader(text);
  Program program;
  program.has_head = reader.Word() == "head";
  if (!reader.Read(program.inputs) || program.inputs < 1 || !reader.Read(program.outputs))
    return std::nullopt;
  size_t slots = program.inputs;
  for (; !reader.done(); ++slots) {
    Instruction& instruction = program.instructions.emplace_back();
    instruction.op = reader.Word();
    if (!reader.Read(instruction.arguments) || !reader.Read(instruction.attribute) ||
        !AllBelow(instruction.arguments, slots)) {
      return std::nullopt;
    }
  }
  return AllBelow(program.outputs, slots) ? std::optional(program) : std::nullopt;
}

}  // namespace tenon::fusion
