#include "backend/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <stdexcept>
#include <vector>

namespace singa::test {
namespace {

using cpu::ThreadPool;

TEST(ThreadPoolTest, EachPartOfEveryLoopRunsOnce) {
  std::vector<int> counts(7);
  std::vector<int> expected(7);
  for (int loop = 0; loop < 20000; ++loop) {
    const int parts = 1 + loop * 5 % 7;
    ThreadPool::Run(parts, [&](int part) { ++counts[part]; });
    for (int part = 0; part < parts; ++part) ++expected[part];
    ASSERT_EQ(counts, expected);
  }
}

TEST(ThreadPoolTest, HelpersThatSleepAreWokenAndWorkBesideTheCaller) {
  for (int loop = 0; loop < 3; ++loop) {
    std::latch together(4);
    std::vector<std::thread::id> ids(4);
    ThreadPool::Run(4, [&](int part) {
      together.arrive_and_wait();
      ids[part] = std::this_thread::get_id();
    });
    EXPECT_EQ(std::ranges::count(ids, std::this_thread::get_id()), 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(ThreadPoolTest, ALoopWithinALoopRunsAndAFailureReachesTheCaller) {
  const auto fail_in_one = [](int part) {
    if (part == 2) throw std::range_error("part 2");
  };
  EXPECT_THROW(ThreadPool::Run(3, fail_in_one), std::range_error);
  std::vector<int> counts(9);
  ThreadPool::Run(
      3, [&](int outer) { ThreadPool::Run(3, [&](int inner) { ++counts[3 * outer + inner]; }); });
  EXPECT_EQ(counts, std::vector<int>(9, 1));
}

}  // namespace
}  // namespace singa::test
