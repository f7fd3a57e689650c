// Order: streams, events, timers and host callbacks. What the callbacks write is not atomic, so
// under TSan a missing wait is a race even when the timing hides it.

#include <numeric>
#include <thread>

#include "plugin/device/conformance/conformance.h"

namespace tenon::conformance {
namespace {

TEST_CASE_FIXTURE(Plugin, "host callbacks run once each, in order") {
  const SP_Stream stream = NewStream();
  std::vector<int> seen, expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  Stall(stream);
  for (const int i : expected) Then(stream, [&, i](TF_Status*) { seen.push_back(i); });
  REQUIRE(Finish(stream).code == TF_OK);
  CHECK(seen == expected);
  Must(executor.get_stream_status, device, stream);
}

TEST_CASE_FIXTURE(Plugin, "each kind of wait ends after the work before it") {
  const SP_Stream stream = NewStream(), other = NewStream();
  const SP_Event event = NewEvent();
  bool done = false, seen = false;
  const auto look = [&](TF_Status* = nullptr) { seen = done; };
  Stall(stream);
  Then(stream, [&](TF_Status*) { done = true; });
  Must(executor.record_event, device, stream, event);

  SUBCASE("block_host_for_event") {
    Must(executor.block_host_for_event, device, event);
    look();
    CHECK(executor.get_event_status(device, event) == SE_EVENT_COMPLETE);
  }
  SUBCASE("get_event_status") {
    while (executor.get_event_status(device, event) == SE_EVENT_PENDING) {
      std::this_thread::sleep_for(kStall / 20);
    }
    look();
    CHECK(executor.get_event_status(device, event) == SE_EVENT_COMPLETE);
  }
  SUBCASE("synchronize_all_activity") {
    Must(executor.synchronize_all_activity, device);
    look();
  }
  SUBCASE("create_stream_dependency") {
    Must(executor.create_stream_dependency, device, other, stream);
    Then(other, look);
  }
  SUBCASE("wait_for_event, though the event is recorded again") {
    Stall(other);
    Must(executor.wait_for_event, device, other, event);
    Then(other, look);
    Must(executor.record_event, device, other, event);
  }
  SUBCASE("wait_for_event, though the event is destroyed") {
    SP_Event brief = nullptr;
    Must(executor.create_event, device, &brief);
    Must(executor.record_event, device, stream, brief);
    Must(executor.wait_for_event, device, other, brief);
    executor.destroy_event(device, brief);
    Then(other, look);
  }
  REQUIRE(Finish(other).code == TF_OK);
  CHECK(seen);
  REQUIRE(Finish(stream).code == TF_OK);
}

TEST_CASE_FIXTURE(Plugin, "an event that is recorded again stands for the new work") {
  const SP_Stream stream = NewStream();
  const SP_Event event = NewEvent();
  int finished = 0;
  for (int round = 1; round <= 3; ++round) {
    Stall(stream);
    Then(stream, [&](TF_Status*) { ++finished; });
    Must(executor.record_event, device, stream, event);
    Must(executor.block_host_for_event, device, event);
    CHECK(finished == round);
  }
}

TEST_CASE_FIXTURE(Plugin, "waits for nothing, for oneself and for each other all end") {
  const SP_Stream first = NewStream(), second = NewStream();
  const SP_Event never_recorded = NewEvent();
  Must(executor.block_host_for_event, device, never_recorded);
  Must(executor.wait_for_event, device, first, never_recorded);
  Must(executor.create_stream_dependency, device, first, first);
  Must(executor.create_stream_dependency, device, first, second);
  Must(executor.create_stream_dependency, device, second, first);
  CHECK(Finish(second).code == TF_OK);
}

TEST_CASE_FIXTURE(Plugin, "a timer measures the work between its ends") {
  const SP_Stream stream = NewStream();
  SP_Timer timer = nullptr;
  Must(executor.create_timer, device, &timer);
  const auto start = std::chrono::steady_clock::now();
  Stall(stream);
  Must(executor.start_timer, device, stream, timer);
  Stall(stream);
  Must(executor.stop_timer, device, stream, timer);
  Stall(stream);
  REQUIRE(Finish(stream).code == TF_OK);
  const std::chrono::nanoseconds whole = std::chrono::steady_clock::now() - start, stall = kStall;
  const int64_t measured = timer_functions.nanoseconds(timer);
  CHECK(measured >= stall.count());
  CHECK(measured <= (whole - 2 * stall).count());
  executor.destroy_timer(device, timer);
}

TEST_CASE_FIXTURE(Plugin, "the first failure sticks to its stream alone") {
  const SP_Stream stream = NewStream(), other = NewStream();
  const SP_Event event = NewEvent();
  bool ran = false;
  Then(stream, [](TF_Status* status) { TF_SetStatus(status, TF_DATA_LOSS, "first"); });
  Then(stream, [](TF_Status* status) { TF_SetStatus(status, TF_ABORTED, "second"); });
  Then(stream, [&](TF_Status*) { ran = true; });
  Must(executor.record_event, device, stream, event);
  for (const Outcome& outcome :
       {Finish(stream), Try(executor.get_stream_status, device, stream), Finish(stream)}) {
    CHECK(outcome.code == TF_DATA_LOSS);
    CHECK(outcome.message == "first");
  }
  // Callbacks free their arguments, and TensorFlow aborts on an event that reports an error.
  CHECK(ran);
  CHECK(executor.get_event_status(device, event) == SE_EVENT_COMPLETE);
  CHECK(Finish(other).code == TF_OK);
}

TEST_CASE_FIXTURE(Plugin, "a stream with a priority, where offered, runs work") {
  if (!executor.create_stream_with_options) return;
  const SP_StreamOptions urgent{SP_STREAM_OPTIONS_STRUCT_SIZE, nullptr, true, -1};
  for (const SP_StreamOptions* options : {&urgent, static_cast<const SP_StreamOptions*>(nullptr)}) {
    SP_Stream stream = nullptr;
    Must(executor.create_stream_with_options, device, options, &stream);
    bool ran = false;
    Then(stream, [&](TF_Status*) { ran = true; });
    CHECK(Finish(stream).code == TF_OK);
    CHECK(ran);
    executor.destroy_stream(device, stream);
  }
}

TEST_CASE_FIXTURE(Plugin, "eight threads share the allocator and a stream") {
  constexpr size_t kSize = 512;
  const SP_Stream shared = NewStream();
  std::vector<std::thread> threads;
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back(
        [&, id, own = NewStream(), event = NewEvent(), host = NewHostBuffer(Bytes(kSize))] {
          for (int round = 0; round < 25; ++round) {
            const uint8_t value = 25 * id + round + 1;
            SP_DeviceMemoryBase buffer{SP_DEVICE_MEMORY_BASE_STRUCT_SIZE};
            executor.allocate(device, kSize, 0, &buffer);
            Must(executor.memset, device, shared, &buffer, value, kSize);
            Must(executor.create_stream_dependency, device, own, shared);
            Must(executor.memcpy_dtoh, device, own, host, &buffer, kSize);
            Must(executor.record_event, device, own, event);
            Must(executor.block_host_for_event, device, event);
            CHECK(Bytes(host, host + kSize) == Bytes(kSize, value));
            executor.deallocate(device, &buffer);
          }
        });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace tenon::conformance
