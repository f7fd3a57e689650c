#include "plugin/device/loans.h"

#include "tensorflow/core/common_runtime/dma_helper.h"
#include "tensorflow/core/framework/tensor.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// Like a slice, it names the lender as its root, so no kernel writes to it while both exist.
class Loan : public tf::TensorBuffer {
 public:
  Loan(const tf::Tensor& lender, Memory& memory)
      : TensorBuffer(lender.data()), size_(lender.TotalBytes()), memory_(memory) {
    root_ = const_cast<tf::TensorBuffer*>(tf::DMAHelper::buffer(&lender))->root_buffer();
    root_->Ref();
  }
  ~Loan() override {
    root_->Unref();
    memory_.Unreserve(size_);
  }

  size_t size() const override { return size_; }
  tf::TensorBuffer* root_buffer() override { return root_; }
  bool OwnsMemory() const override { return root_->OwnsMemory(); }
  void FillAllocationDescription(tf::AllocationDescription* description) const override {
    root_->FillAllocationDescription(description);
  }

 private:
  const size_t size_;
  Memory& memory_;
  tf::TensorBuffer* root_;
};

}  // namespace

bool Lend(const tf::Tensor& from, tf::Tensor& to, Memory& memory) {
  to = tf::Tensor();  // TensorFlow has allocated it for a copy.
  if (!memory.Reserve(from.TotalBytes())) return false;
  to = tf::Tensor(from.dtype(), from.shape(),
                  tf::core::RefCountPtr<tf::TensorBuffer>(new Loan(from, memory)));
  return true;
}

}  // namespace tenon
