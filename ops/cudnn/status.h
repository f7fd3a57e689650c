// Errors of the part that includes nothing of TensorFlow, and therefore nothing of absl.

#ifndef TENON_OPS_CUDNN_STATUS_H_
#define TENON_OPS_CUDNN_STATUS_H_

#include <string>

namespace tenon::cudnn {

// The values are those of absl::StatusCode.
enum class Code {
  kOk = 0,
  kInvalidArgument = 3,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kUnimplemented = 12,
  kInternal = 13,
};

struct [[nodiscard]] Status {
  Code code = Code::kOk;
  std::string message;

  bool ok() const { return code == Code::kOk; }
};

}  // namespace tenon::cudnn

#define TENON_CUDNN_TRY(...)                                                     \
  do {                                                                           \
    if (::tenon::cudnn::Status tried = (__VA_ARGS__); !tried.ok()) return tried; \
  } while (false)

#endif  // TENON_OPS_CUDNN_STATUS_H_
