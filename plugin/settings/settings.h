// Reads the TENON_* environment variables. An unset or empty one gives the default. A bad value
// gives the default too, after one line on standard error, so read each variable once.

#ifndef TENON_PLUGIN_SETTINGS_SETTINGS_H_
#define TENON_PLUGIN_SETTINGS_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

// Returns the choice that the variable names, in any case. The first is the default.
std::string ChoiceSetting(const char* name, const std::vector<std::string>& choices);

// Returns a whole number from 1, the default, to `most`.
int CountSetting(const char* name, int most);

// Returns a positive size such as 1048576, 512M or 1.5GiB. Units are powers of 1024.
std::optional<int64_t> BytesSetting(const char* name);

}  // namespace tenon

#endif  // TENON_PLUGIN_SETTINGS_SETTINGS_H_
