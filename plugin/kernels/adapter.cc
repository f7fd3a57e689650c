#include "plugin/kernels/adapter.h"

#include <atomic>
#include <memory>
#include <utility>

#include "plugin/device/stream_executor.h"
#include "plugin/host/kernels.h"
#include "plugin/kernels/eager_const.h"
#include "plugin/kernels/fused.h"
#include "plugin/kernels/op_context.h"
#include "plugin/kernels/private_ops.h"
#include "plugin/kernels/stack_ops.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {
namespace {

class TunedOp : public tf::OpKernel {
 public:
  TunedOp(tf::OpKernelConstruction* construction, std::unique_ptr<Kernel> tuned,
          std::unique_ptr<tf::OpKernel> host)
      : OpKernel(construction), tuned_(std::move(tuned)), host_(std::move(host)), weights_(def()) {}

  void Compute(tf::OpKernelContext* context) override {
    if (OpContext adapted(*context, weights_); tuned_->Compute(adapted) == Outcome::kDone) {
      return trace::SetRoute(trace::Route::kTuned);
    }
    for (int i = 0; i < num_outputs(); ++i) delete context->release_output(i).tensor;
    if (context->status().ok()) host_->Compute(context);
  }

  bool IsExpensive() override { return !weights_.is_layer_of_inference; }

 private:
  const std::unique_ptr<Kernel> tuned_;
  const std::unique_ptr<tf::OpKernel> host_;
  Weights weights_;
};

std::unique_ptr<tf::OpKernel> PreferOwnKernel(tf::OpKernelConstruction* construction,
                                              std::unique_ptr<tf::OpKernel> host) {
  if (construction->def().op() == "_EagerConst" && host->output_type(0) == tf::DT_FLOAT)
    return std::make_unique<EagerConstOp>(construction);
  const KernelFactory factory = FindTunedKernel(construction->def().op());
  const NodeAttributes attributes(construction->def());
  if (!factory || host->output_type(0) != tf::DT_FLOAT) return host;
  return std::make_unique<TunedOp>(construction, factory(attributes), std::move(host));
}

FusedKernel::Types TypesOf(const tf::DataTypeVector& types,
                           tf::OpKernelConstruction& construction) {
  FusedKernel::Types result;
  for (const tf::DataType type : types) {
    const bool is_integer = type == tf::DT_INT32 || type == tf::DT_INT64;
    result.push_back(type == tf::DT_BOOL       ? fusion::Argument::kBool
                     : type == tf::DT_RESOURCE ? fusion::Argument::kVariable
                     : is_integer              ? fusion::Argument::kIntegers
                                               : fusion::Argument::kFloat);
    if (result.back() == fusion::Argument::kFloat && type != tf::DT_FLOAT) {
      construction.SetStatus(
          absl::InvalidArgumentError("A fused op takes no " + tf::DataTypeString(type)));
    }
  }
  return result;
}

struct AlwaysDeclines : Kernel {
  Outcome Compute(Context&) const override { return Outcome::kDeclined; }
};

class FusedOp : public tf::OpKernel {
 public:
  explicit FusedOp(tf::OpKernelConstruction* construction) : OpKernel(construction) {
    const NodeAttributes attributes(def());
    std::optional<fusion::Program> program =
        fusion::Program::Parse(attributes.String(kProgramAttribute));
    const absl::Status malformed = absl::InvalidArgumentError("Malformed fused op " + name());
    OP_REQUIRES(construction, program && static_cast<int>(program->outputs.size()) == num_outputs(),
                malformed);
    OP_REQUIRES_OK(construction, head_.Init(*construction));
    const tf::NodeDef* head = head_.first();
    OP_REQUIRES(construction,
                program->has_head == (head && FindTunedKernel(head->op())) &&
                    num_inputs() == program->inputs + head_.inputs() - program->has_head,
                malformed);
    weights_.emplace(head ? *head : def());
    std::unique_ptr<Kernel> tuned_head;
    if (program->has_head) {
      tuned_head = head_.has_usual_attributes() ? FindTunedKernel(head->op())(NodeAttributes(*head))
                                                : std::make_unique<AlwaysDeclines>();
    }
    kernel_.emplace(*program, std::move(tuned_head), head_.inputs(),
                    TypesOf(input_types(), *construction), TypesOf(output_types(), *construction));
  }

  void Compute(tf::OpKernelContext* context) override {
    trace::SetRoute(trace::Route::kTuned);
    FusedOpContext adapted(*context, *weights_, head_);
    OP_REQUIRES_OK(context, adapted.LockVariables());
    kernel_->Compute(adapted);
    if (!adapted.failed()) adapted.CommitVariables();
  }

  bool IsExpensive() override { return !weights_->is_layer_of_inference; }

 private:
  HostChain head_;
  std::optional<Weights> weights_;
  std::optional<FusedKernel> kernel_;
};

class ChainOp : public tf::OpKernel {
 public:
  explicit ChainOp(tf::OpKernelConstruction* construction) : OpKernel(construction) {
    OP_REQUIRES_OK(construction, chain_.Init(*construction));
  }

  void Compute(tf::OpKernelContext* context) override {
    tf::Tensor result;
    OP_REQUIRES_OK(context, chain_.Run(*context, result));
    context->set_output(0, std::move(result));
  }

 private:
  HostChain chain_;
};

// Apart from the stack's, a private op has a tuned kernel of its own name, or else runs a program.
tf::OpKernel* CreatePrivateOp(tf::OpKernelConstruction* construction) {
  if (construction->def().op() == kPushOp) return new PushOp(construction);
  if (construction->def().op() == kPopOp) return new PopOp(construction);
  const KernelFactory factory = FindTunedKernel(construction->def().op());
  if (!factory) return new FusedOp(construction);
  return new TunedOp(construction, factory(NodeAttributes(construction->def())),
                     std::make_unique<ChainOp>(construction));
}

void RegisterPrivateOp(const std::string& name) {
  tf::OpDefBuilder builder(name);
  builder.Input("inputs: Tin")
      .Output("outputs: Tout")
      .Attr("Tin: list(type)")
      .Attr("Tout: list(type) >= 0")
      .Attr(absl::StrCat(kChainAttribute, ": list(string) = []"))
      .SetShapeFn(tf::shape_inference::UnknownShape);
  for (const char* text : {kProgramAttribute, kScoresAttribute, kValuesAttribute})
    builder.Attr(absl::StrCat(text, ": string = ''"));
  if (name == kUpdateOp) builder.SetIsStateful();
  tf::OpRegistry::Global()->Register(
      [builder](tf::OpRegistrationData* data) { return builder.Finalize(data); });
  tf::kernel_factory::OpKernelRegistrar(
      tf::KernelDefBuilder(name.c_str()).Device(kDeviceType).Build(), "TenonFusedKernel",
      CreatePrivateOp);
}

}  // namespace

void RegisterKernels() {
  AdoptCpuKernels(PreferOwnKernel);
  static std::atomic<bool> registered{false};
  if (registered.exchange(true)) return;
  for (const char* op : {kFusedOp, kUpdateOp, kAttentionOp, kPushOp, kPopOp}) RegisterPrivateOp(op);
  for (const char* head : kHeadOps) RegisterPrivateOp(absl::StrCat(kPrivatePrefix, head));
}

}  // namespace tenon
