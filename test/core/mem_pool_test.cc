#include <thread>

#include "net/harness.h"
#include "net/layer_state.h"

namespace singa::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

/// A user's pool, which keeps its blocks on record and has only so many bytes. For one thread.
class LedgerPool final : public DeviceMemPool {
 public:
  explicit LedgerPool(size_t capacity = 64 * kMiB) : capacity_(capacity) {}

  void Malloc(void** ptr, size_t size) override {
    if (held() + size > capacity_) throw OutOfMemoryError("the ledger is full");
    plain_.Malloc(ptr, size);
    blocks_[static_cast<const std::byte*>(*ptr)] = size;
  }
  void Free(void* ptr) override {
    EXPECT_EQ(blocks_.erase(static_cast<const std::byte*>(ptr)), 1U);
    plain_.Free(ptr);
  }

  size_t held() const {
    size_t total = 0;
    for (const auto& block : blocks_) total += block.second;
    return total;
  }
  bool Holds(const Tensor& tensor) const {
    const auto* const first = static_cast<const std::byte*>(tensor.address());
    auto block = blocks_.upper_bound(first);
    if (block == blocks_.begin()) return false;
    --block;
    return first + tensor.bytes() <= block->first + block->second;
  }

 private:
  size_t capacity_;
  PlainMemPool plain_;
  std::map<const std::byte*, size_t> blocks_;
};

void* Take(DeviceMemPool& pool, size_t size) {
  void* block = nullptr;
  pool.Malloc(&block, size);
  return block;
}

TEST(MemPoolTest, BothPoolsAlignAndRefuseAbsurdSizes) {
  PlainMemPool plain;
  CachingMemPool caching;
  for (DeviceMemPool* pool : std::initializer_list<DeviceMemPool*>{&plain, &caching}) {
    for (const size_t size : {0, 1, 257}) {
      void* const block = Take(*pool, size);
      EXPECT_NE(block, nullptr);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % DeviceMemPool::kAlignment, 0U);
      pool->Free(block);
    }
    pool->Free(nullptr);
    EXPECT_TRUE(Refuses<OutOfMemoryError>([&] { Take(*pool, SIZE_MAX); }, "out of memory"));
    const auto [free, total] = pool->GetMemUsage();
    EXPECT_GT(total, 0U);
    EXPECT_LE(free, total);
  }
}

TEST(MemPoolTest, AFreedBlockServesRequestsOfAboutItsSize) {
  CachingMemPool pool;
  void* const block = Take(pool, kMiB);
  pool.Free(block);
  EXPECT_TRUE(Refuses<Error>([&] { pool.Free(block); }, "has not handed out"));
  void* const small = Take(pool, kMiB / 2);
  EXPECT_NE(small, block);
  EXPECT_EQ(Take(pool, kMiB - 5000), block);
  pool.Free(block);
  const CachingMemPool::Stats stats = pool.stats();
  EXPECT_EQ(stats.in_use, kMiB / 2);
  EXPECT_EQ(stats.cached, kMiB);
  EXPECT_EQ(stats.peak, kMiB + kMiB / 2);
  EXPECT_EQ(stats.requests, 3U);
  pool.Free(small);
  pool.Trim();
  EXPECT_EQ(pool.stats().cached, 0U);
}

TEST(MemPoolTest, TheLimitCoversTheCacheAndItsErrorGivesTheSizes) {
  const auto upstream = std::make_shared<LedgerPool>();
  CachingMemPool pool(4 * kMiB, upstream);
  pool.Free(Take(pool, 2 * kMiB));
  void* const block = Take(pool, 3 * kMiB);
  EXPECT_EQ(upstream->held(), 3 * kMiB);
  EXPECT_EQ(pool.GetMemUsage(), std::pair(kMiB, 4 * kMiB));
  EXPECT_TRUE(
      Refuses<OutOfMemoryError>([&] { Take(pool, 2 * kMiB); },
                                "2.0 MiB requested, with 3.0 MiB in use and a limit of 4.0 MiB"));
  pool.Free(Take(pool, kMiB));
  pool.Free(block);
}

TEST(MemPoolTest, TheCacheGivesWayWhenUpstreamIsFull) {
  const auto upstream = std::make_shared<LedgerPool>(4 * kMiB);
  {
    CachingMemPool pool(CachingMemPool::kNoLimit, upstream);
    pool.Free(Take(pool, 2 * kMiB));
    pool.Free(Take(pool, 3 * kMiB));
    EXPECT_EQ(upstream->held(), 3 * kMiB);
  }
  EXPECT_EQ(upstream->held(), 0U);
}

TEST(MemPoolTest, ThreadsCanShareACachingPool) {
  CachingMemPool pool;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = 0; i < 2000; ++i) pool.Free(Take(pool, 300 * (i % 7)));
    });
  }
  threads.clear();
  EXPECT_EQ(pool.stats().requests, 8000U);
  EXPECT_EQ(pool.stats().in_use, 0U);
}

TEST(MemPoolTest, AViewKeepsItsStorageAndItsDevice) {
  const auto pool = std::make_shared<LedgerPool>();
  Tensor view = Tensor::Empty({4, 8}, Device::Open({.name = "cpu", .pool = pool})).Slice(0, 1, 2);
  EXPECT_EQ(view.device()->name(), "cpu");
  EXPECT_EQ(pool->held(), 128U);
  view = {};
  EXPECT_EQ(pool->held(), 0U);
}

TEST(MemPoolTest, AUsersPoolSuppliesAllOfATrainingRun) {
  const std::string layers = RandomInput(4, {2, 5, 5}) + R"(
      layer { type: kConvolution convolution_conf { num_filters: 3 } }
      layer { type: kBatchNorm } layer { type: kSoftmaxLoss })";
  const auto pool = std::make_shared<LedgerPool>();
  {
    Trainer trainer("updater { type: kAdam }", layers, Device::Open({.name = "cpu", .pool = pool}));
    trainer.Step();
    std::vector<Tensor> tensors;
    for (const Layer* layer : trainer.net().layers()) {
      for (const graph::Value* output : layer->state().subgraph->outputs)
        tensors.insert(tensors.end(), {output->data, output->grad});
    }
    for (const Param* param : trainer.net().params()) {
      tensors.insert(tensors.end(), {param->data(), param->grad()});
    }
    for (const auto& entry : trainer.worker().updater().state()) tensors.push_back(entry.second);
    for (const Tensor& tensor : tensors) EXPECT_EQ(pool->Holds(tensor), tensor.defined());
  }
  EXPECT_EQ(pool->held(), 0U);

  const auto small = std::make_shared<LedgerPool>(4096);
  EXPECT_TRUE(Refuses<OutOfMemoryError>(
      [&] { Trainer("", layers, Device::Open({.name = "cpu", .pool = small})).Step(); },
      "is full"));
  EXPECT_EQ(small->held(), 0U);
}

}  // namespace
}  // namespace singa::test
