#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

// Runs under emulation say which CPU they emulate, so that a silent fallback fails them.
TEST_CASE("the instruction sets are those of the CPU") {
  std::string names;
  for (const std::string& isa : SupportedIsas()) names += (names.empty() ? "" : ",") + isa;
  CHECK((SupportedIsas().back() == "sse2" || SupportedIsas().back() == "neon"));
  if (const char* expected = std::getenv("TENON_EXPECT_ISAS")) CHECK(names == expected);
  SelectIsa(SupportedIsas().front());
  if (const char* lanes = std::getenv("TENON_EXPECT_LANES"))
    CHECK(GemmTiles::Get().lanes == std::atoi(lanes));
}

}  // namespace
}  // namespace tenon::testing
