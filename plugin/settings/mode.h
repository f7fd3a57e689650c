// The TENON variable, which both the C loader and the core read.

#ifndef TENON_PLUGIN_SETTINGS_MODE_H_
#define TENON_PLUGIN_SETTINGS_MODE_H_

#include <stdlib.h>
#include <strings.h>

typedef enum { kTenonAuto, kTenonOn, kTenonOff, kTenonInvalid } TenonModeValue;

static inline TenonModeValue TenonMode(void) {
  const char* check = getenv("TENON_CHECK");
  if (check && !strcasecmp(check, "1")) return kTenonOn;  // Without the device, nothing is checked.
  const char* value = getenv("TENON");
  if (!value || !*value || !strcasecmp(value, "auto")) return kTenonAuto;
  if (!strcasecmp(value, "on")) return kTenonOn;
  return strcasecmp(value, "off") ? kTenonInvalid : kTenonOff;
}

#endif  // TENON_PLUGIN_SETTINGS_MODE_H_
