#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/settings/settings.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "doctest/doctest.h"
#include "plugin/settings/mode.h"

namespace tenon {
namespace {

constexpr char kName[] = "TENON_EXAMPLE";

// Returns what `read` gives with the variable set to `value`, and what it wrote to standard error.
template <typename Read>
auto With(const char* value, Read read) {
  value ? setenv(kName, value, 1) : unsetenv(kName);
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const int original = dup(STDERR_FILENO);
  dup2(ends[1], STDERR_FILENO);
  const auto result = read();
  dup2(original, STDERR_FILENO);
  close(original);
  close(ends[1]);
  std::string text(4096, '\0');
  text.resize(::read(ends[0], text.data(), text.size()));
  close(ends[0]);
  return std::pair(result, text);
}

auto Choice(const char* value) {
  return With(value, [] { return ChoiceSetting(kName, {"fast", "slow"}); });
}

auto Bytes(const char* value) {
  return With(value, [] { return BytesSetting(kName).value_or(-1); });
}

TEST_CASE("a choice is read in any case, and the first is the default") {
  for (auto [value, expected] :
       {std::pair<const char*, std::string>{nullptr, "fast"}, {"", "fast"}, {"SLOW", "slow"}}) {
    CHECK(Choice(value) == std::pair(expected, std::string()));
  }
}

TEST_CASE("a bad choice gets one line, even if it has several") {
  const auto [choice, complaint] = Choice("%s\nmore");
  CHECK(choice == "fast");
  CHECK(complaint ==
        "tenon: TENON_EXAMPLE=%s is not one of the choices here (fast, slow); using fast\n");
}

TEST_CASE("a count is a whole number within its range") {
  const auto count = [](const char* value) {
    return With(value, [] { return CountSetting(kName, 8); });
  };
  for (auto [value, expected] : {std::pair<const char*, int>{nullptr, 1}, {"", 1}, {"8", 8}})
    CHECK(count(value) == std::pair(expected, std::string()));
  for (std::string value : {"0", "-2", "9", "2.5", "2x", "two", "99999999999"}) {
    CHECK(count(value.c_str()) == std::pair(1, "tenon: TENON_EXAMPLE=" + value +
                                                   " is not a number from 1 to 8; using 1\n"));
  }
}

TEST_CASE("sizes have units that are powers of 1024") {
  for (auto [value, expected] : {std::pair<const char*, int64_t>{nullptr, -1},
                                 {"", -1},
                                 {"1", 1},
                                 {"7B", 7},
                                 {"2k", 2048},
                                 {"512 MB", 512 << 20},
                                 {"1.5GiB", 3 << 29},
                                 {"1T", int64_t{1} << 40},
                                 {"1e6", 1000000}}) {
    CHECK(Bytes(value) == std::pair(expected, std::string()));
  }
}

TEST_CASE("a bad size is ignored, with one line") {
  for (std::string value : {"0", "-1", "0.5", "G", "4X", "4G!", "nan", "inf", "1e30", "1e999"}) {
    const auto [bytes, complaint] = Bytes(value.c_str());
    CHECK(bytes == -1);
    CHECK(complaint ==
          "tenon: TENON_EXAMPLE=" + value + " is not a size such as 512M or 4G; ignoring it\n");
  }
}

TEST_CASE("TENON is auto, on or off") {
  unsetenv("TENON");
  CHECK(TenonMode() == kTenonAuto);
  for (auto [value, mode] : {std::pair{"", kTenonAuto},
                             {"Auto", kTenonAuto},
                             {"ON", kTenonOn},
                             {"off", kTenonOff},
                             {"0", kTenonInvalid}}) {
    setenv("TENON", value, 1);
    CHECK(TenonMode() == mode);
  }
}

}  // namespace
}  // namespace tenon
