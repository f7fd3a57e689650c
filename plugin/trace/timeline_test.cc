#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/trace/timeline.h"

#include "doctest/doctest.h"

namespace tenon::trace {
namespace {

TEST_CASE("an op that outlasts its profile is not part of the next one") {
  Timeline timeline;
  CHECK(timeline.profile() == 0);
  timeline.Start();
  const int first = timeline.profile();
  CHECK(timeline.Stop().events.empty());
  CHECK(timeline.profile() == 0);
  timeline.Add(first, {0, "between"}, 7, 1, 2);
  timeline.Start();
  timeline.Add(first, {0, "late"}, 7, 1, 3);
  timeline.Add(timeline.profile(), {0, "own"}, 7, 4, 5);
  const Recording recording = timeline.Stop();
  REQUIRE(recording.events.size() == 1);
  CHECK(recording.descriptions.begin()->first.node == "own");
}

TEST_CASE("equal descriptions are stored once, and events past the limit are counted") {
  Timeline timeline(3);
  timeline.Start();
  for (const char* node : {"a", "b", "a", "c", "a"})
    timeline.Add(timeline.profile(), {0, node}, 7, 1, 2);
  const Recording recording = timeline.Stop();
  REQUIRE(recording.events.size() == 3);
  CHECK(recording.descriptions.size() == 2);
  CHECK(recording.events[0].description == recording.events[2].description);
  CHECK(recording.events[0].description != recording.events[1].description);
  CHECK(recording.dropped == 2);
}

}  // namespace
}  // namespace tenon::trace
