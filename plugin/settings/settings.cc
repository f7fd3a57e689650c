#include "plugin/settings/settings.h"

#include <strings.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tenon {
namespace {

const char* Value(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

void Complain(const char* name, const std::string& problem) {
  const char* value = Value(name);
  const int length = static_cast<int>(std::strcspn(value, "\r\n"));
  std::fprintf(stderr, "tenon: %s=%.*s %s\n", name, length, value, problem.c_str());
}

// Returns the bytes in the unit, or 0 if it is none.
double UnitSize(const char* unit) {
  while (*unit == ' ') ++unit;
  if (!*unit || !strcasecmp(unit, "B")) return 1;
  double size = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    size *= 1024;
    for (const char* suffix : {"", "B", "iB"}) {
      if (!strcasecmp(unit, (prefix + suffix).c_str())) return size;
    }
  }
  return 0;
}

}  // namespace

std::string ChoiceSetting(const char* name, const std::vector<std::string>& choices) {
  const char* value = Value(name);
  if (!value) return choices.front();
  std::string list;
  for (const std::string& choice : choices) {
    if (!strcasecmp(value, choice.c_str())) return choice;
    list += (list.empty() ? "" : ", ") + choice;
  }
  Complain(name, "is not one of the choices here (" + list + "); using " + choices.front());
  return choices.front();
}

int CountSetting(const char* name, int most) {
  const char* value = Value(name);
  if (!value) return 1;
  int count = 0;
  const char* rest = std::from_chars(value, value + std::strlen(value), count).ptr;
  if (!*rest && count >= 1 && count <= most) return count;
  Complain(name, "is not a number from 1 to " + std::to_string(most) + "; using 1");
  return 1;
}

std::optional<int64_t> BytesSetting(const char* name) {
  const char* value = Value(name);
  if (!value) return std::nullopt;
  double number = 0;
  const char* unit = std::from_chars(value, value + std::strlen(value), number).ptr;
  const double bytes = number * UnitSize(unit);
  if (bytes >= 1 && bytes < 0x1p62) return static_cast<int64_t>(bytes);
  Complain(name, "is not a size such as 512M or 4G; ignoring it");
  return std::nullopt;
}

}  // namespace tenon
