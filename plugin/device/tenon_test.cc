#include "doctest/doctest.h"
#include "plugin/device/conformance/conformance.h"
#include "plugin/device/stream_executor.h"

using tenon::conformance::Plugin;

TEST_CASE_FIXTURE(Plugin, "Tenon has the callbacks that the other cases may skip") {
  CHECK(platform.supports_unified_memory);
  CHECK(executor.block_host_until_done != nullptr);
  CHECK(executor.create_stream_with_options != nullptr);
}

int main(int argc, char** argv) { return tenon::conformance::Run(tenon::InitPlatform, argc, argv); }
