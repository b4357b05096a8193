#include <array>
#include <future>
#include <numeric>

#include "core/strides.h"
#include "net/harness.h"

namespace singa::test {
namespace {

class TensorTest : public DeviceTest {
 protected:
  Tensor Counting(const Shape& shape) const {
    Array array{shape};
    std::iota(array.values.begin(), array.values.end(), 0);
    return ToTensor(array);
  }
};
SINGA_ON_EVERY_DEVICE(TensorTest);

TEST(ShapeTest, CountsAndPrints) {
  const Shape shape{64, 3, 32, 2};
  EXPECT_EQ(shape.elements(), 12288);
  EXPECT_EQ(shape.ToString(), "[64, 3, 32, 2]");
  EXPECT_EQ(shape.Sample().Batch(1), (Shape{1, 3, 32, 2}));
  EXPECT_EQ(Shape().elements(), 1);
  EXPECT_NE((Shape{2}), (Shape{2, 0}));
  EXPECT_EQ(DenseStrides(shape, Layout::kRowMajor), (Strides{192, 64, 2, 1}));
  EXPECT_EQ(DenseStrides(shape, Layout::kChannelsLast), (Strides{192, 1, 6, 3}));
}

TEST(ShapeTest, RefusesWhatNoTensorCanBe) {
  EXPECT_TRUE(Refuses([] { Shape{1, 1, 1, 1, 1, 1}.Batch(1); }, "at most 6 axes"));
  EXPECT_TRUE(Refuses([] { Shape{2, -1}.elements(); }, "negative"));
  EXPECT_TRUE(Refuses([] { Shape{1 << 30, int64_t{1} << 62}.elements(); }, "too large"));
  EXPECT_TRUE(Refuses([] { Shape().Sample(); }, "no batch axis"));
}

TEST(DeviceOpeningTest, RefusesUnknownDevicesAndThreadCounts) {
  EXPECT_TRUE(Refuses([] { Device::Open({.name = "cpo"}); }, "\"cpu\""));
  EXPECT_TRUE(Refuses([] { Device::Open({.name = "cpu", .threads = -1}); }, "-1 threads"));
}

TEST_P(TensorTest, ViewsReadInRowMajorOrder) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Read(x.Transpose()), (Values{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(Read(x.Slice(1, 1, 3)), (Values{1, 2, 4, 5}));
  EXPECT_EQ(Read(x.Slice(0, 2, 2)), Values{});
  EXPECT_EQ(Read(x.Reshape({3, 2}).Slice(0, 1, 2)), (Values{2, 3}));
  EXPECT_EQ(Read(x.Slice(1, 2, 3).Broadcast({2, 2, 2})), (Values{2, 2, 5, 5, 2, 2, 5, 5}));
  EXPECT_EQ(Read(x.Carve(2 * sizeof(float), {1, 2, 1, 2}, DType::kFloat32, Layout::kChannelsLast)),
            (Values{2, 4, 3, 5}));
  EXPECT_FALSE(x.Transpose().IsDense());
  EXPECT_EQ(x.Reshape({1, 2, 3}).Transpose().shape(), (Shape{1, 3, 2}));
  EXPECT_TRUE(x.Transpose().Transpose().IsSameView(x));
  EXPECT_FALSE(x.Reshape({3, 2}).IsSameView(x));
}

TEST_P(TensorTest, AWriteThroughAViewTouchesOnlyItsElements) {
  const Tensor x = Counting({2, 3});
  Assign(x.Slice(1, 0, 2).Transpose(), {10, 11, 12, 13});
  EXPECT_EQ(Read(x), (Values{10, 12, 2, 11, 13, 5}));
}

TEST_P(TensorTest, BytesGoUpAndComeDown) {
  const Tensor x = Tensor::Empty({2}, device(), DType::kInt64);
  const std::array<int64_t, 2> sent = {-1, int64_t{1} << 50};
  std::array<int64_t, 2> received{};
  x.Upload(std::as_bytes(std::span(sent)));
  x.Download(std::as_writable_bytes(std::span(received)));
  EXPECT_EQ(received, sent);
}

TEST_P(TensorTest, MisfitsThrow) {
  const Tensor x = Counting({2, 3});
  EXPECT_TRUE(Refuses([&] { Read(x.Reshape({4})); }, "cannot reshape [2, 3] to [4]"));
  EXPECT_TRUE(Refuses([&] { Read(x.Transpose().Reshape({6})); }, "not row-major"));
  EXPECT_TRUE(Refuses([&] { Read(x.Slice(1, 2, 4)); }, "cannot slice [2, 4) from axis 1"));
  EXPECT_TRUE(Refuses([&] { Read(x.Slice(2, 0, 1)); }, "axis 2 of [2, 3]"));
  EXPECT_TRUE(Refuses([&] { Read(x.Transpose(0, 2)); }, "axes 0 and 2"));
  EXPECT_TRUE(Refuses([&] { Read(x.Broadcast({4, 3})); }, "[2, 3] to [4, 3]"));
  EXPECT_TRUE(Refuses([&] { Read(x.Carve(4, {6})); }, "24 bytes at offset 4"));
  EXPECT_TRUE(Refuses([&] { Read(x.Carve(2, {1})); }, "not aligned"));
  EXPECT_TRUE(Refuses([&] { Assign(x, {1}); }, "cannot assign 1 values"));
  EXPECT_TRUE(Refuses([&] { x.Upload({}); }, "cannot transfer 0 bytes"));
  EXPECT_TRUE(Refuses([&] { x.device_data<uint8_t>(); }, "holds float32, not uint8"));
  EXPECT_TRUE(Refuses([] { Read(Tensor()); }, "undefined"));
  EXPECT_TRUE(Refuses([] { Tensor::Empty({1}, nullptr); }, "needs a device"));
}

TEST(HostTensorTest, ThreadsMayAssignColumnsOfOneMatrix) {
  constexpr int64_t kRows = 4096;
  const Tensor x = Tensor::Empty({kRows, 2}, Device::Open({.name = "cpu"}));
  const float* const memory = x.device_data<float>();
  const auto count_lost = [&](int64_t column) {
    int64_t lost = 0;
    for (int round = 1; round <= 1000; ++round) {
      const auto value = static_cast<float>(round);
      x.Slice(1, column, column + 1).Assign(std::vector<float>(kRows, value));
      for (int64_t row = 0; row < kRows; ++row) lost += memory[2 * row + column] == value ? 0 : 1;
    }
    return lost;
  };
  std::future<int64_t> other = std::async(std::launch::async, count_lost, 1);
  EXPECT_EQ(count_lost(0), 0);
  EXPECT_EQ(other.get(), 0);
}

TEST(HostTensorTest, AColumnOfBFloat16IsAssigned) {
  const Tensor x = Tensor::Empty({2, 2}, Device::Open({.name = "cpu"}), DType::kBFloat16);
  x.Assign(std::vector<float>{1, 2, 3, 4});
  x.Slice(1, 1, 2).Assign(std::vector<float>{-0.5, 8});
  EXPECT_EQ(x.ToVector(), (std::vector<float>{1, -0.5, 3, 8}));
}

}  // namespace
}  // namespace singa::test
