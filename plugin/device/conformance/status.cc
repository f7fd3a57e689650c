// The TF_Status functions, so that the test links nothing of TensorFlow's: it then starts at
// once, under an emulator too, and the sanitizers see all the code that runs.

#include <string>

#include "tensorflow/c/tf_status.h"

struct TSL_Status {
  TF_Code code = TF_OK;
  std::string message;
};

TF_Status* TF_NewStatus() { return new TF_Status; }

void TF_DeleteStatus(TF_Status* status) { delete status; }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  *status = {code, code == TF_OK ? "" : message};
}

TF_Code TF_GetCode(const TF_Status* status) { return status->code; }

const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }
