#include "plugin/kernels/fused.h"

#include <algorithm>
#include <utility>

namespace tenon {

using fusion::Argument;
using fusion::Buffer;

struct FusedKernel::Planned {
  std::vector<Argument> arguments;
  int64_t columns;  // Of a tuned head, or 0.
  size_t hash;      // Of the shapes.
  std::string error;
  fusion::Plan plan;
};

// One run. To the head, it is the context: asking for its result runs the passes that come first.
class FusedKernel::Run : public Context {
 public:
  Run(const FusedKernel& kernel, FusedContext& context)
      : kernel_(kernel), context_(context), shift_(kernel.head_ ? kernel.head_inputs_ - 1 : 0) {}

  void Execute() {
    if (!kernel_.head_) {
      Start(std::nullopt, 0);
    } else if (kernel_.head_->Compute(*this) == Outcome::kDeclined) {
      if (const std::optional<Input> head = context_.RunHeadOnHost()) Start(head, 0);
    }
    if (!planned_ || context_.failed()) return;
    const int first = plan().head_pass + 1;
    if (RunPasses(first, static_cast<int>(plan().passes.size()))) SetViews();
  }

  Target Result(const Shape& shape, int64_t columns, bool can_add) override {
    head_can_add_ = can_add;
    if (!Start(Input{nullptr, shape}, columns) || plan().head_pass < 0 ||
        !RunPasses(0, plan().head_pass) || !Allocate(plan().head_pass)) {
      return {};
    }
    return {static_cast<float*>(addresses_[plan().head_buffer]),
            plan().HeadEpilogue(addresses_.data())};
  }

  const Runtime& runtime() const override { return context_.runtime(); }
  int input_count() const override { return kernel_.head_inputs_; }
  Input input(int index) const override { return context_.input(index); }
  std::vector<int64_t> IntegerInput(int index) const override {
    return context_.IntegerInput(index);
  }
  int InputRank(int index) const override { return context_.InputRank(index); }
  bool IsSteady(int index) const override { return context_.IsSteady(index); }
  std::shared_ptr<const float[]> Cached(int index, const Packing& packing) override {
    return context_.Cached(index, packing);
  }
  float* Output(int, const Shape&, const std::vector<int>&) override {
    context_.Reject("This op cannot be the head of a fused op");
    return nullptr;
  }

 private:
  const fusion::Plan& plan() const { return planned_->plan; }
  bool IsHead(int64_t input) const { return kernel_.head_ && input == 0; }
  // The op's input for one of the program's.
  int OpInput(int64_t input) const { return static_cast<int>(input) + shift_; }

  bool Start(const std::optional<Input>& head, int64_t columns) {
    std::vector<Argument> arguments;
    std::vector<const float*> data;
    arguments.reserve(kernel_.program_.inputs), data.reserve(kernel_.program_.inputs);
    for (int i = 0; i < kernel_.program_.inputs; ++i) {
      Input input = IsHead(i) ? *head : context_.input(OpInput(i));
      const Argument::Type type = IsHead(i) ? Argument::kFloat : kernel_.input_types_[OpInput(i)];
      Argument& argument = arguments.emplace_back(Argument{type, std::move(input.shape)});
      if (type == Argument::kIntegers) argument.integers = context_.IntegerInput(OpInput(i));
      if (type == Argument::kVariable) argument.same_as = context_.FirstAlias(OpInput(i)) - shift_;
      data.push_back(input.data);
    }
    planned_ = kernel_.PlanFor(std::move(arguments), columns);
    if (!planned_->error.empty()) {
      context_.Reject(planned_->error);
      return false;
    }
    outputs_.resize(plan().outputs.size());
    addresses_.reserve(plan().buffers.size());
    for (const Buffer& buffer : plan().buffers) {
      // Little-endian, so a constant's bits are the first bytes of its index.
      const void* address = buffer.kind == Buffer::kInput ? data[buffer.index] : nullptr;
      addresses_.push_back(
          const_cast<void*>(buffer.kind == Buffer::kConstant ? &buffer.index : address));
    }
    // A variable that is updated in place must not be left half done for want of memory, so
    // outputs and variables get their buffers before any pass runs.
    return Allocate(-1);
  }

  // Allocates the scratch that `pass` writes, or for -1 everything else.
  bool Allocate(int pass) {
    for (size_t i = 0; i < plan().buffers.size(); ++i) {
      const Buffer& buffer = plan().buffers[i];
      const int index = static_cast<int>(buffer.index);
      if (buffer.kind == Buffer::kScratch && buffer.first_pass == pass) {
        const int64_t size = fusion::Count(buffer.shape);
        addresses_[i] =
            scratch_.emplace_back(buffer.last_pass, runtime().Allocate(size)).second.get();
      } else if (buffer.kind == Buffer::kVariable && pass < 0) {
        const bool in_place =
            std::count(buffer.may_overwrite.begin(), buffer.may_overwrite.end(), index);
        addresses_[i] = context_.NextVariableBuffer(OpInput(index), buffer.shape, in_place);
      } else if (buffer.kind == Buffer::kOutput && pass < 0) {
        // A head and the pass that overwrites its result have the same output.
        if (!outputs_[index])
          outputs_[index] = context_.Output(index, buffer.shape, Reusable(buffer));
        addresses_[i] = *outputs_[index];
      }
    }
    return !context_.failed();
  }

  std::vector<int> Reusable(const Buffer& buffer) const {
    std::vector<int> inputs;
    if (!head_can_add_ && plan().head_buffer >= 0 && &buffer == &plan().buffers[plan().head_buffer])
      return inputs;
    for (const int i : buffer.may_overwrite) {
      if (!IsHead(i) && planned_->arguments[i].type == Argument::kFloat)
        inputs.push_back(OpInput(i));
    }
    return inputs;
  }

  bool RunPasses(int begin, int end) {
    for (int pass = begin; pass < end; ++pass) {
      if (!Allocate(pass)) return false;
      plan().passes[pass].Run(runtime(), addresses_.data());
      for (auto& [last_pass, memory] : scratch_) {
        if (last_pass <= pass) memory.reset();
      }
    }
    return !context_.failed();
  }

  void SetViews() {
    for (const auto& [result, b] : plan().outputs) {
      if (b < 0) {
        context_.IntegerOutput(result.index, result.shape, result.integers);
      } else if (const Buffer& buffer = plan().buffers[b]; buffer.kind == Buffer::kOutput) {
        if (buffer.index != result.index)
          context_.ViewOutput(result.index, static_cast<int>(buffer.index), result.shape);
      } else if (IsHead(buffer.index)) {
        context_.ViewHostHead(result.index, result.shape);
      } else {
        context_.ViewInput(result.index, OpInput(buffer.index), result.shape);
      }
    }
  }

  const FusedKernel& kernel_;
  FusedContext& context_;
  const int shift_;
  bool head_can_add_ = false;
  std::shared_ptr<const Planned> planned_;
  std::vector<void*> addresses_;  // By buffer.
  std::vector<std::optional<float*>> outputs_;
  std::vector<std::pair<int, Scratch>> scratch_;  // Each with the last pass that needs it.
};

FusedKernel::FusedKernel(fusion::Program program, std::unique_ptr<Kernel> head, int head_inputs,
                         Types inputs, Types outputs)
    : program_(std::move(program)),
      head_(std::move(head)),
      head_inputs_(head_inputs),
      input_types_(std::move(inputs)),
      output_types_(std::move(outputs)) {}

void FusedKernel::Compute(FusedContext& context) const { Run(*this, context).Execute(); }

std::shared_ptr<const FusedKernel::Planned> FusedKernel::PlanFor(std::vector<Argument> arguments,
                                                                 int64_t columns) const {
  // Sentences come in every length. A plan takes about 400 bytes for each instruction.
  const size_t plans_kept = std::clamp<size_t>(4096 / (program_.instructions.size() + 1), 16, 128);
  size_t hash = columns;
  for (const Argument& argument : arguments) {
    for (const int64_t size : argument.shape) hash = hash * 31 + size;
  }
  std::lock_guard lock(mutex_);
  for (auto at = plans_.begin(); at != plans_.end(); ++at) {
    if ((*at)->hash != hash || (*at)->columns != columns || (*at)->arguments != arguments) continue;
    std::rotate(plans_.begin(), at, at + 1);
    return plans_.front();
  }
  fusion::Values values = fusion::Values::Of(program_, arguments, output_types_);
  auto planned =
      std::make_shared<Planned>(Planned{std::move(arguments), columns, hash, values.error});
  if (values.error.empty()) {
    if (columns) values.FoldIntoHead(columns);
    values.JoinPairs();
    planned->plan = fusion::Plan::Of(values);
  }
  if (plans_.size() == plans_kept) plans_.pop_back();
  return *plans_.insert(plans_.begin(), std::move(planned));
}

}  // namespace tenon
