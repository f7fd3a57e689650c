// Lets the TENON variable keep the loader from opening the core.

#include <stdbool.h>
#include <stdio.h>

#include "plugin/settings/mode.h"

bool PluginIsSwitchedOff(void) {
  const TenonModeValue mode = TenonMode();
  if (mode == kTenonInvalid)
    fprintf(stderr, "tenon: off: TENON=%.40s is not one of auto, on, off\n", getenv("TENON"));
  return mode == kTenonInvalid || mode == kTenonOff;
}
