// Resource variables. TensorFlow's own kernels make and destroy the handles; these hold values.

#include "examples/minimal_device/kernel.h"
#include "tensorflow/c/kernels_experimental.h"

// TensorFlow 2.21 declares these but does not export them. Weak, they are null there, and the
// library still loads.
#pragma weak TF_AssignVariable
#pragma weak TF_GetInputTensorFromVariable
#pragma weak TF_MaybeLockVariableInputMutexesInOrder
#pragma weak TF_ReleaseVariableInputLockHolder

namespace mini {
namespace {

constexpr int kHandle = 0, kValue = 1;

// TensorFlow calls this to move a variable off a buffer that an earlier read still uses. The two
// TF_Tensors are ours to delete.
void CopyBuffer(TF_OpKernelContext* context, TF_Tensor* source, TF_Tensor* destination) {
  const Tensor from(source), to(destination);
  driver::Launch launch;
  const Status status = GetLaunch(context, "a variable's copy", launch);
  if (!status.ok()) return Report(TF_OpKernelContext_Failure, context, status);
  driver::Copy(launch, driver::Direction::kOnDevice, TF_TensorData(destination),
               TF_TensorData(source), TF_TensorByteSize(source));
}

// A float32 variable's value, in a buffer that no earlier read shares, with the variable's lock
// held. Work that is queued under the lock runs in the order in which the lock was taken.
class LockedVariable {
 public:
  Status Open(TF_OpKernelContext* context) {
    // Exclusive for a read too, since TF_GetInputTensorFromVariable may replace the buffer.
    TF_VariableInputLockHolder* lock = nullptr;
    Status status = Call(TF_MaybeLockVariableInputMutexesInOrder, context, /*do_lock=*/true,
                         /*sparse=*/false, &kHandle, 1, CopyBuffer, &lock);
    lock_.reset(lock);
    MINI_RETURN_IF_ERROR(status);
    TF_Tensor* value = nullptr;
    status = Call(TF_GetInputTensorFromVariable, context, kHandle, /*lock_held=*/true,
                  /*isVariantType=*/false, /*sparse=*/false, CopyBuffer, &value);
    value_.reset(value);
    MINI_RETURN_IF_ERROR(status);
    if (TF_TensorType(value) == TF_FLOAT) return {};
    return {TF_INVALID_ARGUMENT, "MINI: the variable's dtype is not float32"};
  }

  const Tensor& value() const { return value_; }

 private:
  // In this order, the reference goes before the lock, and the next update need not copy.
  std::unique_ptr<TF_VariableInputLockHolder, void (*)(TF_VariableInputLockHolder*)> lock_{
      nullptr, TF_ReleaseVariableInputLockHolder};
  Tensor value_;
};

struct Assign {
  static constexpr const char* kOp = "AssignVariableOp";

  Status Init(TF_OpKernelConstruction* construction) {
    return Call(TF_OpKernelConstruction_GetAttrBool, construction, "validate_shape",
                &validate_shape);
  }

  // TF_AssignVariable creates the variable if need be, and takes the lock itself.
  Status Compute(TF_OpKernelContext* context) const {
    return Call(TF_AssignVariable, context, kHandle, kValue, validate_shape, CopyBuffer);
  }

  TF_Bool validate_shape = false;
};

struct Read {
  static constexpr const char* kOp = "ReadVariableOp";

  Status Init(TF_OpKernelConstruction*) { return {}; }

  // The output shares the buffer, and so makes the next update move to a new one.
  Status Compute(TF_OpKernelContext* context) const {
    LockedVariable variable;
    MINI_RETURN_IF_ERROR(variable.Open(context));
    return Call(TF_SetOutput, context, 0, variable.value().get());
  }
};

// Not by TF_AssignUpdateVariable, which aborts the process if the variable does not exist.
template <int kSign>
struct Update {
  static constexpr const char* kOp = kSign > 0 ? "AssignAddVariableOp" : "AssignSubVariableOp";

  Status Init(TF_OpKernelConstruction*) { return {}; }

  Status Compute(TF_OpKernelContext* context) const {
    driver::Launch launch;
    Tensor change;
    LockedVariable variable;
    MINI_RETURN_IF_ERROR(GetLaunch(context, kOp, launch));
    MINI_RETURN_IF_ERROR(GetInput(context, kValue, change));
    if (TF_TensorType(change.get()) != TF_FLOAT) {
      return {TF_UNIMPLEMENTED, std::string("MINI: ") + kOp + " supports only float32"};
    }
    MINI_RETURN_IF_ERROR(variable.Open(context));
    if (ShapeOf(change) != ShapeOf(variable.value())) {
      return {TF_INVALID_ARGUMENT, "MINI: an update must have its variable's shape"};
    }
    driver::AddScaled(launch, Floats(variable.value()), Floats(change), kSign,
                      TF_TensorElementCount(change.get()));
    return {};
  }
};

}  // namespace

bool HasVariableFunctions() {
  return TF_AssignVariable && TF_GetInputTensorFromVariable &&
         TF_MaybeLockVariableInputMutexesInOrder && TF_ReleaseVariableInputLockHolder;
}

void RegisterVariableKernels() {
  // A handle is a C++ object that TensorFlow reads on the host, and no kernel may write to it.
  constexpr char kInHostMemory[] = "resource";
  Register<Assign>("dtype", kInHostMemory);
  Register<Read>("dtype", kInHostMemory);
  // For every type. TensorFlow would give the others to its kernels for any device, and those
  // do the arithmetic on the host, through the device's addresses.
  Register<Update<+1>>(/*float_attribute=*/nullptr, kInHostMemory);
  Register<Update<-1>>(/*float_attribute=*/nullptr, kInHostMemory);
}

}  // namespace mini
