// TF_Status as a value.

#ifndef MINI_STATUS_H_
#define MINI_STATUS_H_

#include <memory>
#include <string>

#include "tensorflow/c/tf_status.h"

namespace mini {

struct Status {
  TF_Code code = TF_OK;
  std::string message;

  bool ok() const { return code == TF_OK; }
  void CopyTo(TF_Status* status) const { TF_SetStatus(status, code, message.c_str()); }
};

#define MINI_RETURN_IF_ERROR(expression) \
  if (::mini::Status result = (expression); !result.ok()) return result

using StatusPtr = std::unique_ptr<TF_Status, void (*)(TF_Status*)>;

inline StatusPtr NewStatus() { return {TF_NewStatus(), TF_DeleteStatus}; }

// Calls a C function whose last parameter is a TF_Status, and returns that status.
template <typename Function, typename... Arguments>
Status Call(Function function, Arguments... arguments) {
  const StatusPtr status = NewStatus();
  function(arguments..., status.get());
  return {TF_GetCode(status.get()), TF_Message(status.get())};
}

}  // namespace mini

#endif  // MINI_STATUS_H_
