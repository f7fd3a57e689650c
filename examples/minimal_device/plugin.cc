// The entry points. TensorFlow calls both, in this order, for each path that leads to the library.

#include <cstdio>
#include <utility>

#include "examples/minimal_device/kernel.h"
#include "examples/minimal_device/platform.h"
#include "plugin/loader/stand_down.h"

namespace {

bool reached = false;
bool kernels_due = false;

}  // namespace

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  // An error status from here aborts the process, and so does registering a platform twice.
  if (std::exchange(reached, true)) return StandDownPlatform(params, status);
  if (!mini::HasVariableFunctions()) {
    std::fputs("mini: off: this TensorFlow lacks the C functions for variables; use 2.22\n",
               stderr);
    return StandDownPlatform(params, status);
  }
  mini::InitPlatform(params, status);
  kernels_due = true;
}

void TF_InitKernel() {
  if (!std::exchange(kernels_due, false)) return;
  mini::RegisterVariableKernels();
  mini::RegisterConv2D();
}
