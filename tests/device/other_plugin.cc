// Someone else's accelerator: a pluggable device of type OTHER, with no kernels.

#include "plugin/device/stream_executor.h"

extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  tenon::InitPlatform(params, status);
  params->platform->name = params->platform->type = "OTHER";
}
