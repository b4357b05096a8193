#include "core/system/resource_limits.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace singa::test {
namespace {

class ContainerLimitsTest : public testing::Test {
 private:
  ScratchFolder folder_;
};

TEST_F(ContainerLimitsTest, TheStrictestOfAGroupAndItsAncestorsCounts) {
  WriteFile("proc/self/cgroup", "0::/jobs/a:b/step\n");
  WriteFile("proc/self/mountinfo",
            "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  WriteFile("sys/fs/cgroup/jobs/a:b/step/cpu.max", "max 100000\n");
  WriteFile("sys/fs/cgroup/jobs/a:b/step/memory.max", "max\n");
  EXPECT_FALSE(ContainerLimits::Read(".").cpus);
  EXPECT_FALSE(ContainerLimits::Read(".").memory_bytes);

  WriteFile("sys/fs/cgroup/jobs/a:b/cpu.max", "250000 100000\n");
  WriteFile("sys/fs/cgroup/jobs/a:b/memory.max", "8589934592\n");
  WriteFile("sys/fs/cgroup/jobs/cpu.max", "800000 100000\n");
  WriteFile("sys/fs/cgroup/jobs/memory.max", "4294967296\n");
  WriteFile("sys/fs/cgroup/other/memory.max", "1024\n");
  EXPECT_EQ(ContainerLimits::Read(".").cpus, 3);
  EXPECT_EQ(ContainerLimits::Read(".").memory_bytes, size_t{4} << 30);
}

TEST_F(ContainerLimitsTest, AContainerSeesItsOwnGroupAsTheRoot) {
  WriteFile("proc/self/cgroup", "0::/\n");
  WriteFile("proc/self/mountinfo", "30 22 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw\n");
  WriteFile("sys/fs/cgroup/cpu.max", "50000 100000\n");
  WriteFile("sys/fs/cgroup/memory.max", "536870912\n");
  EXPECT_EQ(ContainerLimits::Read(".").cpus, 1);
  EXPECT_EQ(ContainerLimits::Read(".").memory_bytes, size_t{512} << 20);
}

TEST_F(ContainerLimitsTest, VersionOneHasAHierarchyForEachController) {
  WriteFile("proc/self/cgroup", "5:cpuset:/x\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/\n");
  WriteFile("proc/self/mountinfo",
            "31 30 0:27 /docker/1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
            "32 30 0:28 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  WriteFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  WriteFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  WriteFile("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_FALSE(ContainerLimits::Read(".").cpus);
  EXPECT_FALSE(ContainerLimits::Read(".").memory_bytes);

  WriteFile("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  WriteFile("sys/fs/cgroup/memory/docker/1/memory.limit_in_bytes", "1073741824\n");
  EXPECT_EQ(ContainerLimits::Read(".").cpus, 2);
  EXPECT_EQ(ContainerLimits::Read(".").memory_bytes, size_t{1} << 30);
}

}  // namespace
}  // namespace singa::test
