#include "singa/ops/ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <thread>

#include "net/harness.h"
#include "ops/apply.h"
#include "ops/eager/temporaries.h"
#include "ops/kernels/math.h"

namespace singa::test {
namespace {

using OpsTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(OpsTest);

/// The largest error over a range, as a multiple of float's epsilon times the exact value or
/// `floor`.
double WorstError(float (*fast)(float), double (*exact)(double), double low, double high,
                  double floor = 0) {
  double worst = 0;
  for (const double x : RandomValues(20000, "arguments", low, high)) {
    const double error = std::fabs(fast(static_cast<float>(x)) - exact(x));
    if (std::isnan(error)) return error;
    worst = std::max(worst, error / std::max(std::fabs(exact(x)), floor));
  }
  return worst / std::numeric_limits<float>::epsilon();
}

TEST(MathTest, FunctionsAreAccurateToAFewUnits) {
  EXPECT_LT(WorstError(ops::Exp, [](double x) { return std::exp(x); }, -87, 88), 4);
  EXPECT_LT(WorstError(ops::Logistic, [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 80), 4);
  for (const double high : {1e-30, 2.0, 1e3, 1e38}) {
    EXPECT_LT(WorstError(ops::Log, [](double x) { return std::log(x); }, high / 1e4, high), 4);
  }
  for (const double high : {1e-6, 0.5, 50.0}) {
    EXPECT_LT(
        WorstError(ops::HyperbolicTangent, [](double x) { return std::tanh(x); }, -high, high), 4);
  }
  // Its error is absolute, so in the lower tail it is large beside the value.
  EXPECT_LT(
      WorstError(
          ops::NormalCdf, [](double x) { return std::erfc(-x * std::sqrt(0.5)) / 2; }, -9, 9, 1),
      4);
}

TEST(MathTest, LimitsAndNanPassThrough) {
  EXPECT_EQ(ops::Exp(0), 1);
  EXPECT_EQ(ops::Exp(-INFINITY), 0);
  EXPECT_EQ(ops::Exp(100), INFINITY);
  EXPECT_EQ(ops::Log(1), 0);
  EXPECT_EQ(ops::Log(INFINITY), INFINITY);
  for (const auto function : {ops::Logistic, ops::HyperbolicTangent, ops::NormalCdf}) {
    EXPECT_EQ(function(INFINITY), 1);
    EXPECT_EQ(function(-INFINITY), function == ops::HyperbolicTangent ? -1 : 0);
  }
  for (const auto function :
       {ops::Exp, ops::Log, ops::Logistic, ops::HyperbolicTangent, ops::NormalCdf}) {
    EXPECT_TRUE(std::isnan(function(NAN)));
  }
}

TEST_P(OpsTest, ArithmeticBroadcastsAndTakesAnyStrides) {
  const Tensor a = ToTensor({{2, 3}, {1, 2, 3, 4, 5, 6}});
  const Tensor row = ToTensor({{3}, {10, 20, 30}});
  const Tensor column = a.Slice(1, 1, 2);
  EXPECT_EQ(Read(Add(a, row)), (Values{11, 22, 33, 14, 25, 36}));
  EXPECT_EQ(Read(Subtract(column, row)), (Values{-8, -18, -28, -5, -15, -25}));
  EXPECT_EQ(Read(Multiply(a.Transpose(), Full({}, 2, device()))), (Values{2, 8, 4, 10, 6, 12}));
  EXPECT_EQ(Read(Sum(a, 0)), (Values{5, 7, 9}));
  EXPECT_EQ(Read(Sum(a.Transpose(), 0)), (Values{6, 15}));
  EXPECT_EQ(Read(Sum(row.Broadcast({4, 3}), 0)), (Values{40, 80, 120}));
  EXPECT_EQ(Sum(a, 1).shape(), (Shape{2, 1}));
}

TEST_P(OpsTest, EmptyTensorsAreHarmless) {
  const Tensor none = Full({0, 3}, 1, device());
  EXPECT_EQ(Relu(Add(none, none)).shape(), (Shape{0, 3}));
  EXPECT_EQ(Softmax(none).shape(), (Shape{0, 3}));
  EXPECT_EQ(Read(Sum(none, 0)), Values(3, 0));
  EXPECT_EQ(Read(MatMul(none.Transpose(), none)), Values(9, 0));
}

TEST_P(OpsTest, ALargeStridedCloneIsSplitOverThreadsWithoutGaps) {
  const Shape shape{3, 11, 41, 43};
  const Tensor view =
      ToTensor({shape, RandomValues(shape.elements(), "x")}).Slice(3, 1, 42).Transpose(1, 3);
  const Tensor clone = Clone(view);
  EXPECT_TRUE(clone.IsDense());
  EXPECT_EQ(Read(clone), Read(view));
}

TEST_P(OpsTest, ActivationsAndSoftmax) {
  const double log3 = std::log(3);
  const Tensor x = ToTensor({{2, 2}, {0, -log3, log3, -log3}}).Transpose();
  EXPECT_TRUE(Near(Read(Relu(x)), {0, log3, 0, 0}));
  EXPECT_TRUE(Near(Read(Sigmoid(x)), {0.5, 0.75, 0.25, 0.25}));
  EXPECT_TRUE(Near(Read(Tanh(x)), {0, 0.8, -0.8, -0.8}));
  EXPECT_TRUE(Near(Read(Softmax(x)), {0.25, 0.75, 0.5, 0.5}));
  EXPECT_TRUE(std::isnan(Read(Relu(Full({1}, NAN, device())))[0]));
}

TEST_P(OpsTest, MatMulTakesAnyStrides) {
  const Tensor a = ToTensor({{2, 3}, {1, 2, 3, 4, 5, 6}});
  EXPECT_EQ(Read(MatMul(a, a.Transpose())), (Values{14, 32, 32, 77}));
  EXPECT_EQ(Read(MatMul(a.Slice(1, 1, 3).Transpose(), a.Slice(1, 0, 1))), (Values{22, 27}));
  EXPECT_EQ(Read(MatMul(a, Full({}, 1, device()).Broadcast({3, 2}))), (Values{6, 6, 15, 15}));
}

TEST_P(OpsTest, StoreBroadcastsSumsOrAdds) {
  const Tensor whole = Full({2, 3}, 100, device());
  Store(ToTensor({{3}, {1, 2, 3}}), {whole});
  Store(ToTensor({{2, 1}, {10, 20}}), {whole.Slice(1, 1, 3), Write::kAdd});
  EXPECT_EQ(Read(whole), (Values{1, 12, 13, 1, 22, 23}));
  const Tensor sums = Full({3}, 100, device());
  Store(whole, {sums});
  Store(whole, {sums, Write::kAdd});
  Store(whole, {});
  EXPECT_EQ(Read(sums), (Values{4, 68, 72}));
}

TEST_P(OpsTest, MisfitsGiveBothShapes) {
  const Tensor a = Full({2, 3}, 1, device());
  EXPECT_TRUE(Refuses([&] { Add(a, a.Transpose()); }, "[2, 3] and [3, 2]"));
  EXPECT_TRUE(Refuses([&] { MatMul(a, a); }, "[2, 3] by [2, 3]"));
  EXPECT_TRUE(Refuses([&] { Sum(a, 2); }, "axis 2 of [2, 3]"));
  EXPECT_TRUE(Refuses([&] { Softmax(a, -3); }, "axis -3 of [2, 3]"));
  EXPECT_TRUE(Refuses([&] { Add(a, Full({}, 1, Device::Open(GetParam()))); }, "one device"));
  EXPECT_TRUE(Refuses([&] { Relu(Tensor::Empty({1}, device(), DType::kUInt8)); }, "uint8"));
  EXPECT_TRUE(Refuses([] { Relu(Tensor()); }, "undefined"));
}

TEST_P(OpsTest, StoringAColumnInARowIsRefusedAndLeavesTheRow) {
  const Tensor row = Full({3}, 7, device());
  EXPECT_TRUE(Refuses([&] { Store(Full({3, 1}, 1, device()), {row}); }, "[3, 1] in [3]"));
  EXPECT_TRUE(
      Refuses([&] { Store(Tensor::Empty({2, 3}, device(), DType::kUInt8), {row}); }, "uint8"));
  EXPECT_TRUE(
      Refuses([&] { Store(Full({2, 3}, 1, Device::Open(GetParam())), {row}); }, "one device"));
  EXPECT_EQ(Read(row), Values(3, 7));
}

TEST_P(OpsTest, ATemporaryIsLentAgainOnlyOnceNoViewOfItIsLeft) {
  ops::Temporaries temporaries(device());
  const ops::DispatchScope scope({&temporaries});
  const Tensor row = Full({2, 3}, 1, device()).Slice(0, 1, 2);
  const void* const second = Full({2, 3}, 2, device()).address();
  EXPECT_EQ(Full({2, 3}, 3, device()).address(), second);
  EXPECT_EQ(Read(row), Values(3, 1));
  std::thread([&] { Full({1000}, 0, device()); }).join();
  EXPECT_EQ(temporaries.bytes(), 2 * DeviceMemPool::kAlignment);
}

}  // namespace
}  // namespace singa::test
