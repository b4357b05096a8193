#include <cmath>
#include <cstring>
#include <numeric>

#include "data/catalog.h"
#include "data/loader.h"
#include "data/open_input.h"
#include "singa/job.pb.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

class Catalog : public testing::Test {
 protected:
  static std::shared_ptr<const data::Dataset> Open(LayerType type, const std::string& path,
                                                   const std::string& labels = "") {
    LayerProto input;
    input.set_type(type);
    input.mutable_store_conf()->set_path(path);
    if (!labels.empty()) input.mutable_store_conf()->set_label_path(labels);
    return DataCatalog().Open(input);
  }

  static std::shared_ptr<const data::Dataset> Records(const Strings& records) {
    WriteFile("x.kv", Kv(records));
    return Open(kRecordInput, "x.kv");
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Catalog, FindsIdxLabelsByTheirCustomaryName) {
  WriteFile("images/t-images-idx3-ubyte.gz", Gzipped(Idx(kIdxByte, {2, 1, 2}, {1, 2, 3, '\xFF'})));
  EXPECT_EQ(Open(kIdxInput, "images/t-images-idx3-ubyte.gz")->info().labels.values, Floats{});
  WriteFile("images/t-labels-idx1-ubyte.gz", Gzipped(Idx(kIdxByte, {2}, {7, '\xC8'})));
  const auto dataset = Open(kIdxInput, "images/t-images-idx3-ubyte.gz");
  EXPECT_EQ(dataset->info().labels.values, (Floats{7, 200}));
  EXPECT_EQ(data::ReadFloats(*dataset, 1), (Floats{3, 255}));
  EXPECT_EQ(SampleShape({}, dataset.get()).ToString(), "[1, 1, 2]");
}

TEST_F(Catalog, NamedIdxLabelsWinAndMustMatch) {
  WriteFile("images", Idx(kIdxByte, {2, 1}, "ab"));
  WriteFile("labels", Idx(kIdxByte, {3}, {0, 1, 2}));
  WriteFile("targets", Idx(kIdxFloat, {2, 2}, BigEndian<float>({3.6F, 1, -2, 0})));
  EXPECT_EQ(Open(kIdxInput, "images", "targets")->info().labels.values, (Floats{3.6F, 1, -2, 0}));
  EXPECT_TRUE(Refuses([] { Open(kIdxInput, "images"); },
                      {"labels: it has 3 labels, but images has 2 samples"}));
  EXPECT_TRUE(Refuses([] { Open(kIdxInput, "images", "absent"); }, {"no file \"absent\""}));
}

TEST_F(Catalog, ReadsPixelRecords) {
  const auto dataset =
      Records({PixelRecord({1, 2}, 5, {2, 1, 1}), PixelRecord({3, '\xFF'}, 0, {2, 1, 1})});
  EXPECT_EQ(dataset->info().shape.ToString(), "[2, 1, 1]");
  EXPECT_EQ(dataset->info().labels.values, (Floats{5, 0}));
  EXPECT_EQ(data::ReadFloats(*dataset, 1), (Floats{3, 255}));
}

TEST_F(Catalog, DataWinsOverPixelsAndMayBeMixedWithThem) {
  // Two messages back to back are one message with the fields of both.
  const auto dataset =
      Records({PixelRecord({1, '\xFF'}, 1), PixelRecord({3, 4}, 2) + DataRecord({0.5F, -1})});
  EXPECT_EQ(data::ReadFloats(*dataset, 0), (Floats{1, 255}));
  EXPECT_EQ(data::ReadFloats(*dataset, 1), (Floats{0.5F, -1}));
}

TEST_F(Catalog, RecordsWithoutLabelsAreNotAllOfClassZero) {
  EXPECT_EQ(Records({DataRecord({1}), DataRecord({2})})->info().labels.values, Floats{});
  // A writer may leave out a field that has its default.
  EXPECT_EQ(Records({DataRecord({1}), PixelRecord("a", 2)})->info().labels.values, (Floats{0, 2}));
}

TEST_F(Catalog, BadRecordsNameTheirRow) {
  const std::string good = DataRecord({1, 2});
  EXPECT_TRUE(Refuses([&] { Records({good, DataRecord({1})}); }, {"x.kv: row 2 has 1 values"}));
  EXPECT_TRUE(Refuses([&] { Records({good, DataRecord({1, NAN})}); }, {"x.kv: row 2 holds nan"}));
  EXPECT_TRUE(Refuses([&] { Records({good, good, "\xFF\xFF"}); }, {"x.kv: row 3 is not a"}));
}

/// Each sample and its label are its index.
class Counting final : public data::Dataset {
 public:
  explicit Counting(int64_t size, int64_t broken = -1) : broken_(broken) {
    info_ = {"counting", size, {1}, DType::kFloat32, false, {Floats(size)}};
    std::iota(info_.labels.values.begin(), info_.labels.values.end(), 0.0F);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    if (index == broken_) throw InputError("this row is broken");
    std::memcpy(sample.data(), &info_.labels.values[index], sample.size());
  }

 private:
  int64_t broken_;
};

Floats BatchAt(data::Loader& loader, int64_t position) {
  const data::Loader::Batch& batch = loader.Get(position);
  Floats samples(batch.samples.size() / sizeof(float));
  std::memcpy(samples.data(), batch.samples.data(), batch.samples.size());
  EXPECT_EQ(samples, batch.labels) << "samples and labels stay paired";
  return samples;
}

Floats Stream(int64_t size, const data::Loader::Options& options, int64_t count) {
  data::Loader loader(std::make_shared<Counting>(size), options);
  Floats stream;
  while (std::ssize(stream) < count) {
    const Floats batch = BatchAt(loader, std::ssize(stream));
    stream.insert(stream.end(), batch.begin(), batch.end());
  }
  stream.resize(count);
  return stream;
}

TEST(Loader, BatchesAreFullAndSpanEpochs) {
  EXPECT_EQ(Stream(5, {.batch_size = 3}, 9), (Floats{0, 1, 2, 3, 4, 0, 1, 2, 3}));
  EXPECT_EQ(Stream(2, {.batch_size = 5}, 7), (Floats{0, 1, 0, 1, 0, 1, 0}));
}

TEST(Loader, EachEpochIsAPermutation) {
  for (const int64_t size : {1, 2, 3, 16, 17, 1000}) {
    const Floats stream = Stream(size, {.batch_size = 7, .shuffle_key = 1}, 3 * size);
    for (auto first = stream.begin(); first != stream.end(); first += size) {
      Floats epoch(first, first + size);
      std::ranges::sort(epoch);
      EXPECT_EQ(epoch, Counting(size).info().labels.values);
    }
  }
}

TEST(Loader, OrderDependsOnSeedAndEpochAlone) {
  const Floats stream = Stream(50, {.batch_size = 7, .shuffle_key = 1}, 2000);
  EXPECT_EQ(stream, Stream(50, {.batch_size = 64, .shuffle_key = 1}, 2000));
  EXPECT_EQ(stream, Stream(50, {.batch_size = 7, .shuffle_key = 1, .prefetch = false}, 2000));
  EXPECT_NE(stream, Stream(50, {.batch_size = 7, .shuffle_key = 2}, 2000));
  const Floats first(stream.begin(), stream.begin() + 50);
  EXPECT_FALSE(std::ranges::is_sorted(first));
  EXPECT_NE(first, Floats(stream.begin() + 50, stream.begin() + 100));
}

TEST(Loader, SeekingEqualsStreaming) {
  for (const bool prefetch : {false, true}) {
    const data::Loader::Options options{.batch_size = 7, .shuffle_key = 1, .prefetch = prefetch};
    const Floats stream = Stream(50, options, 1000);
    data::Loader loader(std::make_shared<Counting>(50), options);
    for (const int64_t at : {700, 707, 707, 0, 48, 55, 993}) {
      EXPECT_EQ(BatchAt(loader, at), Floats(stream.begin() + at, stream.begin() + at + 7)) << at;
    }
  }
}

TEST(Loader, ReadersErrorReachesTheCallerAtItsOwnBatch) {
  for (const bool prefetch : {false, true}) {
    data::Loader loader(std::make_shared<Counting>(10, 5), {.batch_size = 2, .prefetch = prefetch});
    EXPECT_EQ(BatchAt(loader, 0), (Floats{0, 1}));
    EXPECT_EQ(BatchAt(loader, 2), (Floats{2, 3}));
    EXPECT_TRUE(Refuses([&] { loader.Get(4); }, {"this row is broken"}));
    EXPECT_TRUE(Refuses([&] { loader.Get(4); }, {"this row is broken"}));
    EXPECT_EQ(BatchAt(loader, 6), (Floats{6, 7}));
  }
}

}  // namespace
}  // namespace singa::test
