// The sphere's ops. Each one's gradient is among them: see gradients.py in the Python package.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "ops/common/kernel.h"
#include "ops/sphere/transform.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tenon::sphere {
namespace {

using Context = tf::OpKernelContext;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

// What a tensor's last two axes hold.
struct Layout {
  const char* rule;
  int columns_per_row;
};
constexpr Layout kField{"field must have shape [..., lmax + 1, 2 * (lmax + 1)]", 2};
constexpr Layout kCoefficients{"coefficients must have shape [..., lmax + 1, lmax + 1]", 1};

// Returns lmax + 1, or -1 if the shape does not tell.
absl::StatusOr<int64_t> Rings(const Layout& layout, const tf::PartialTensorShape& shape) {
  if (shape.unknown_rank()) return -1;
  const auto misshapen = [&] { return Invalid(layout.rule, ", but has ", shape.DebugString()); };
  if (shape.dims() < 2) return misshapen();
  const int64_t rows = shape.dim_size(shape.dims() - 2), columns = shape.dim_size(shape.dims() - 1);
  if (rows < 0 && columns < 0) return -1;
  const int64_t n = rows >= 0 ? rows : columns / layout.columns_per_row;
  const bool fits = columns % layout.columns_per_row == 0 && columns / layout.columns_per_row == n;
  if (n == 0 || (columns >= 0 && !fits)) return misshapen();
  if (n - 1 > kMaxDegree) return Invalid("lmax is ", n - 1, ", and the largest is ", kMaxDegree);
  return n;
}

absl::Status InferShape(InferenceContext* c, const Layout& from, const Layout& to) {
  tf::TensorShapeProto known;
  c->ShapeHandleToProto(c->input(0), &known);
  tf::PartialTensorShape shape;
  TF_RETURN_IF_ERROR(tf::PartialTensorShape::BuildPartialTensorShape(known, &shape));
  TF_ASSIGN_OR_RETURN(const int64_t n, Rings(from, shape));
  ShapeHandle batch, output;
  TF_RETURN_IF_ERROR(c->Subshape(c->input(0), 0, -2, &batch));
  TF_RETURN_IF_ERROR(
      c->Concatenate(batch, c->Matrix(n, n < 0 ? n : n * to.columns_per_row), &output));
  c->set_output(0, output);
  return absl::OkStatus();
}

class SphereKernel : public StatusKernel {
 public:
  explicit SphereKernel(tf::OpKernelConstruction* construction) : StatusKernel(construction) {
    OP_REQUIRES_OK(construction, construction->GetAttr("adjoint", &adjoint_));
  }

 protected:
  // Calls `body(transform, output)` unless the batch is empty. The scratch belongs to this call:
  // TensorFlow runs one kernel object on several threads at once.
  template <typename Body>
  absl::Status Apply(Context& context, const Layout& from, const Layout& to, const Body& body) {
    const tf::Tensor& input = context.input(0);
    TF_ASSIGN_OR_RETURN(const int64_t n, Rings(from, input.shape()));
    tf::TensorShape shape = input.shape();
    TF_RETURN_IF_ERROR(shape.SetDimWithStatus(shape.dims() - 1, n * to.columns_per_row));
    TF_ASSIGN_OR_RETURN(const tf::Tensor output, AllocateOutput(context, 0, shape));
    const int64_t count = input.NumElements() / (n * n * from.columns_per_row);
    if (count == 0) return absl::OkStatus();

    const auto& pool = *context.device()->tensorflow_cpu_worker_threads();
    const auto fork = [&pool](int workers, const std::function<void(int)>& work) {
      constexpr int64_t kWorthAThread = 1 << 24;
      tf::Shard(workers, pool.workers, workers, kWorthAThread, [&](int64_t begin, int64_t end) {
        for (int64_t worker = begin; worker < end; ++worker) work(worker);
      });
    };
    const int threads = std::max(1, std::min(pool.num_threads, tf::GetPerThreadMaxParallelism()));
    Transform transform(n, count, adjoint_, threads, fork);
    TF_ASSIGN_OR_RETURN(tf::Tensor scratch,
                        AllocateTemp(context, tf::DT_COMPLEX128, {transform.scratch_size()}));
    transform.Use(scratch.flat<tf::complex128>().data());
    body(transform, output);
    return absl::OkStatus();
  }

 private:
  bool adjoint_ = false;
};

template <typename T>
T* Data(const tf::Tensor& tensor) {
  return static_cast<T*>(tensor.data());
}

template <typename T>
class AnalyzeOp : public SphereKernel {
  using SphereKernel::SphereKernel;

  absl::Status Run(Context& context) override {
    return Apply(context, kField, kCoefficients, [&](auto& transform, auto& output) {
      transform.Analyze(Data<T>(context.input(0)), Data<std::complex<T>>(output));
    });
  }
};

template <typename T>
class SynthesizeOp : public SphereKernel {
  using SphereKernel::SphereKernel;

  absl::Status Run(Context& context) override {
    return Apply(context, kCoefficients, kField, [&](auto& transform, auto& output) {
      transform.Synthesize(Data<std::complex<T>>(context.input(0)), Data<T>(output));
    });
  }
};

template <typename T>
class DiffuseOp : public SphereKernel {
 public:
  explicit DiffuseOp(tf::OpKernelConstruction* construction) : SphereKernel(construction) {
    OP_REQUIRES_OK(construction, construction->GetAttr("derivative", &derivative_));
  }

 private:
  absl::Status Run(Context& context) override {
    const tf::Tensor &field = context.input(0), &time = context.input(1);
    TF_ASSIGN_OR_RETURN(const int64_t n, Rings(kField, field.shape()));
    TF_RETURN_IF_ERROR(CheckTime(field.shape(), time, n - 1));
    const auto fill_gains = [&](int64_t index, double* gains) {
      const double t = Data<T>(time)[time.dims() == 0 ? 0 : index];
      for (int64_t l = 0; l < n; ++l) {
        const double rate = -l * (l + 1);
        gains[l] = std::pow(rate, derivative_) * std::exp(rate * t);
      }
    };
    return Apply(context, kField, kField, [&](auto& transform, auto& output) {
      transform.Filter(Data<T>(field), fill_gains, Data<T>(output));
    });
  }

  static absl::Status CheckTime(tf::TensorShape batch, const tf::Tensor& time, int64_t lmax) {
    batch.RemoveLastDims(2);
    if (time.dims() > 0 && time.shape() != batch) {
      return Invalid("time must be a scalar or have the batch's shape ", batch.DebugString(),
                     ", but has ", time.shape().DebugString());
    }
    for (const double t : absl::MakeSpan(Data<T>(time), time.NumElements())) {
      if (!std::isfinite(t)) return Invalid("time must be finite, but is ", t);
      if (-t * lmax * (lmax + 1) > std::log(std::numeric_limits<T>::max())) {
        return Invalid("time ", t, " is so negative that degree ", lmax, " overflows");
      }
    }
    return absl::OkStatus();
  }

  int derivative_ = 0;
};

// With `adjoint`, the adjoint of TenonSphereSynthesize.
REGISTER_OP("TenonSphereAnalyze")
    .Input("field: T")
    .Output("coefficients: Tcomplex")
    .Attr("T: {float, double}")
    .Attr("Tcomplex: {complex64, complex128}")
    .Attr("adjoint: bool = false")
    .SetShapeFn([](InferenceContext* c) { return InferShape(c, kField, kCoefficients); });

// With `adjoint`, the adjoint of TenonSphereAnalyze.
REGISTER_OP("TenonSphereSynthesize")
    .Input("coefficients: Tcomplex")
    .Output("field: T")
    .Attr("T: {float, double}")
    .Attr("Tcomplex: {complex64, complex128}")
    .Attr("adjoint: bool = false")
    .SetShapeFn([](InferenceContext* c) { return InferShape(c, kCoefficients, kField); });

// The heat equation's solution, differentiated `derivative` times in time. The Laplacian is its
// first derivative at time 0.
REGISTER_OP("TenonSphereDiffuse")
    .Input("field: T")
    .Input("time: T")
    .Output("diffused: T")
    .Attr("T: {float, double}")
    .Attr("derivative: int >= 0 = 0")
    .Attr("adjoint: bool = false")
    .SetShapeFn([](InferenceContext* c) { return InferShape(c, kField, kField); });

#define TENON_TYPES(Real) .TypeConstraint<Real>("T").TypeConstraint<std::complex<Real>>("Tcomplex")
TENON_REGISTER_KERNEL("TenonSphereAnalyze", AnalyzeOp<float>, TENON_TYPES(float));
TENON_REGISTER_KERNEL("TenonSphereAnalyze", AnalyzeOp<double>, TENON_TYPES(double));
TENON_REGISTER_KERNEL("TenonSphereSynthesize", SynthesizeOp<float>, TENON_TYPES(float));
TENON_REGISTER_KERNEL("TenonSphereSynthesize", SynthesizeOp<double>, TENON_TYPES(double));
TENON_REGISTER_KERNEL("TenonSphereDiffuse", DiffuseOp<float>, .TypeConstraint<float>("T"));
TENON_REGISTER_KERNEL("TenonSphereDiffuse", DiffuseOp<double>, .TypeConstraint<double>("T"));

}  // namespace
}  // namespace tenon::sphere
