#include "plugin/runtime/thread_team.h"

#include <cfenv>
#include <condition_variable>
#include <set>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/runtime/thread_scratch.h"

namespace tenon {
namespace {

bool RunsEachTaskOnce(int64_t tasks, int threads) {
  std::vector<int> runs(tasks);
  std::atomic<int> running{0}, most{0};
  ThreadTeam::OfProcess().Run(tasks, threads, [&](int64_t task) {
    if (const int now = ++running; now > most) most = now;
    ++runs[task];
    --running;
  });
  return runs == std::vector(tasks, 1) && most <= threads;
}

TEST_CASE("each task runs once, on no more threads than were asked for") {
  for (const int threads : {64, 3, 1}) {
    for (int64_t tasks = 1; tasks < 600; tasks += 1 + tasks / 4)
      CHECK(RunsEachTaskOnce(tasks, threads));
  }
}

TEST_CASE("all members take part, asleep or not, with the caller's rounding") {
  for (const int threads : {3, 64, 64}) {
    ThreadTeam::OfProcess().Rest();
    std::mutex mutex;
    std::condition_variable arrived;
    int present = 0, rounding_down = 0;
    std::fesetround(FE_DOWNWARD);
    ThreadTeam::OfProcess().Run(threads, threads, [&](int64_t) {
      volatile float one = 1, tiny = 0x1p-30f;
      std::unique_lock lock(mutex);
      rounding_down += one - tiny < 1;
      ++present;
      arrived.notify_all();
      arrived.wait(lock, [&] { return present == threads; });
    });
    std::fesetround(FE_TONEAREST);
    CHECK(rounding_down == threads);
  }
}

TEST_CASE("more callers than the team has jobs for all finish") {
  std::atomic<int> wrong{0};
  std::vector<std::thread> callers;
  for (int i = 0; i < 40; ++i) {
    callers.emplace_back([&] {
      for (int round = 0; round < 20; ++round) wrong += !RunsEachTaskOnce(50, 4);
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(wrong == 0);
}

TEST_CASE("a thread's scratch comes back, in whatever order it is freed") {
  constexpr int64_t kAll = kThreadScratchBytes / sizeof(float);
  Scratch first = TakeThreadScratch(5), second = TakeThreadScratch(kAll / 2);
  REQUIRE((first && second));
  CHECK(second.get() == first.get() + 16);
  first.reset();
  CHECK(!TakeThreadScratch(kAll / 2));
  second.reset();
  CHECK(static_cast<bool>(TakeThreadScratch(kAll)));
}

}  // namespace
}  // namespace tenon
