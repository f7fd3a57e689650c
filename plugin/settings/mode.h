// The TENON variable, which both the C loader and the core read.

#ifndef TENON_PLUGIN_SETTINGS_MODE_H_
#define TENON_PLUGIN_SETTINGS_MODE_H_

#include <stdlib.h>
#include <strings.h>

typedef enum { kTenonAuto, kTenonOn, kTenonOff, kTenonInvalid } TenonModeValue;

static inline TenonModeValue TenonMode(void) {
  const char *value = getenv("TENON"), *check = getenv("TENON_CHECK");
  if (value && !strcasecmp(value, "on")) return kTenonOn;
  // Checked mode needs the core, but must not take the work away from another device.
  if (!value || !*value || !strcasecmp(value, "auto") || (check && !strcasecmp(check, "1")))
    return kTenonAuto;
  return strcasecmp(value, "off") ? kTenonInvalid : kTenonOff;
}

#endif  // TENON_PLUGIN_SETTINGS_MODE_H_
