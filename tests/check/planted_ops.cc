// Someone's CPU op library. Planted copies a float vector, and makes the mistake that its
// attribute names. PlantedWithState and PlantedWithText do the same.

#include <signal.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <thread>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

namespace {

using Floats = volatile float*;

struct Kernel {
  std::string mistake;
  Floats kept = nullptr;
  int runs = 0;
};

Floats Data(TF_Tensor* tensor) { return static_cast<float*>(TF_TensorData(tensor)); }

TF_Tensor* Scratch(TF_OpKernelContext* context, TF_Status* status) {
  const int64_t shape[] = {2, 3};
  TF_AllocatorAttributes attributes = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, false};
  return TF_AllocateTemp(context, TF_FLOAT, shape, 2, &attributes, status);
}

[[gnu::noinline]] void Store(Floats at) { *at = 1; }

[[gnu::noinline]] int Recurse(volatile int* above) {
  volatile int here = *above + 1;
  return here < 0 ? 0 : Recurse(&here) + here;
}

void MisuseScratch(Kernel& kernel, TF_OpKernelContext* context, TF_Status* status) {
  if (kernel.mistake == "scratch_kept" && kernel.kept) return Store(kernel.kept + 1);
  TF_Tensor* scratch = Scratch(context, status);
  kernel.kept = Data(scratch);
  if (kernel.mistake == "scratch_past_end") Store(kernel.kept + 6);
  TF_DeleteTensor(scratch);
  if (kernel.mistake == "scratch_released") Store(kernel.kept + 2);
}

void Crash(const std::string& mistake, TF_Status* status) {
  if (mistake == "wild_context") {
    TF_OpKernelContext* volatile never_set = reinterpret_cast<TF_OpKernelContext*>(0x10);
    Scratch(never_set, status);
  }
  if (mistake == "illegal") raise(SIGILL);
  if (mistake == "bus") raise(SIGBUS);
  if (volatile int start = 0; mistake == "recursion") Recurse(&start);
}

void PlantedCompute(void* state, TF_OpKernelContext* context) {
  Kernel& kernel = *static_cast<Kernel*>(state);
  const std::string& mistake = kernel.mistake;
  if (mistake == "unset") return;
  TF_Status* status = TF_NewStatus();
  TF_Tensor* input;
  TF_GetInput(context, 0, &input, status);
  const int64_t n = TF_TensorElementCount(input);
  TF_Tensor* output = TF_AllocateOutput(context, 0, TF_FLOAT, &n, 1, n * sizeof(float), status);
  const Floats x = Data(input), y = Data(output);

  const int64_t count = n + (mistake == "one_too_many") - (mistake == "one_too_few");
  for (int64_t i = 0; i < count; ++i) y[i] = x[i];
  if (mistake == "past_end") Store(y + n);
  if (mistake == "before_start") Store(y - 1);
  if (mistake == "read_past_end") y[0] = x[n];
  if (mistake == "read_before_start") y[0] = 2 * x[-1];
  if (mistake == "compare_past_end") y[0] = x[n] > x[0] ? -1 : x[0];
  if (mistake == "never_repeats") y[0] = std::fmod(++kernel.runs * 0.618f, 1.f);
  if (mistake == "changed_input") x[3] = -1;
  if (mistake == "on_a_worker") std::thread(Store, y + n).join();
  for (Floats at = y; mistake == "runaway"; ++at) Store(at);
  MisuseScratch(kernel, context, status);
  Crash(mistake, status);

  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TF_DeleteStatus(status);
}

void* Create(TF_OpKernelConstruction* construction) {
  char mistake[64] = {};
  TF_Status* status = TF_NewStatus();
  TF_OpKernelConstruction_GetAttrString(construction, "mistake", mistake, sizeof mistake - 1,
                                        status);
  TF_DeleteStatus(status);
  return new Kernel{mistake};
}

void Register(const char* name, bool is_stateful, bool takes_text) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(op, "x: float");
  if (takes_text) TF_OpDefinitionBuilderAddInput(op, "text: string");
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_OpDefinitionBuilderAddAttr(op, "mistake: string");
  TF_OpDefinitionBuilderSetIsStateful(op, is_stateful);
  TF_RegisterOpDefinition(op, status);
  const auto destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", Create, PlantedCompute, destroy),
                           status);
  TF_DeleteStatus(status);
}

[[gnu::constructor]] void RegisterAll() {
  Register("Planted", /*is_stateful=*/false, /*takes_text=*/false);
  Register("PlantedWithState", /*is_stateful=*/true, /*takes_text=*/false);
  Register("PlantedWithText", /*is_stateful=*/false, /*takes_text=*/true);
}

}  // namespace
