// The values of the public operations, against the standard library and by hand.

#include <cmath>
#include <numbers>

#include "net/harness.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using BreadthTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(BreadthTest);

TEST_P(BreadthTest, FunctionsOfEachElement) {
  struct Case {
    Tensor (*op)(const Tensor&);
    double (*exact)(double);
    double low, high;
  };
  const std::vector<Case> cases = {
      {Abs, [](double x) { return std::fabs(x); }, -3, 3},
      {Sign, [](double x) { return x > 0 ? 1.0 : -1.0; }, -3, 3},
      {Floor, [](double x) { return std::floor(x); }, -3, 3},
      {Round, [](double x) { return std::rint(x); }, -3, 3},
      {Erf, [](double x) { return std::erf(x); }, -3, 3},
      {Atan, [](double x) { return std::atan(x); }, -30, 30},
      {Sqrt, [](double x) { return std::sqrt(x); }, 0, 9},
      {Exp, [](double x) { return std::exp(x); }, -3, 3},
      {Log, [](double x) { return std::log(x); }, 0.01, 9},
      {Sin, [](double x) { return std::sin(x); }, -1e5, 1e5},
      {Cos, [](double x) { return std::cos(x); }, -7, 7},
      {Gelu, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, -3, 3},
      {Silu, [](double x) { return x / (1 + std::exp(-x)); }, -3, 3},
      {Softplus, [](double x) { return std::log1p(std::exp(x)); }, -200, 200},
      {Softplus, [](double x) { return std::log1p(std::exp(x)); }, -30, -20}};
  for (const auto& [op, exact, low, high] : cases) {
    const Values x = RandomValues(200, "x", low, high);
    Values y = x;
    for (double& value : y) value = exact(value);
    EXPECT_TRUE(Near(Read(op(ToTensor({{200}, x}))), y, 1e-6)) << low << " to " << high;
    EXPECT_TRUE(std::isnan(Read(op(Full({1}, NAN, device())))[0])) << low << " to " << high;
  }
  EXPECT_EQ(Read(Log(Full({1}, 0, device())))[0], -INFINITY);
  EXPECT_TRUE(std::isnan(Read(Log(Full({1}, -1, device())))[0]));
}

TEST_P(BreadthTest, NumbersStandOnEitherSide) {
  const Tensor x = ToTensor({{2, 2}, {1, 2, 4, 8}});
  EXPECT_EQ(Read(1 - x), (Values{0, -1, -3, -7}));
  EXPECT_EQ(Read(-x / 2 + 1), (Values{0.5, 0, -1, -3}));
  EXPECT_EQ(Read(8 / x), (Values{8, 4, 2, 1}));
  EXPECT_TRUE(Near(Read(Pow(2, x)), {2, 4, 16, 256}));
  EXPECT_TRUE(Near(Read(Pow(-x, 3)), {-1, -8, -64, -512}));
  EXPECT_EQ(Read(Clamp(x, 2, 5)), (Values{2, 2, 4, 5}));
  EXPECT_TRUE(Refuses([] { Add(1, 2); }, "must be a tensor"));
}

TEST_P(BreadthTest, ComparisonsAndSelectWithNan) {
  const Tensor x = ToTensor({{4}, {1, 2, 3, NAN}});
  EXPECT_EQ(Read(Less(x, 2)), (Values{1, 0, 0, 0}));
  EXPECT_EQ(Read(LessEqual(x, 2)), (Values{1, 1, 0, 0}));
  EXPECT_EQ(Read(Equal(x, 2)), (Values{0, 1, 0, 0}));
  EXPECT_EQ(Read(NotEqual(x, 2)), (Values{1, 0, 1, 1}));
  EXPECT_EQ(Read(Greater(x, 2)), (Values{0, 0, 1, 0}));
  EXPECT_EQ(Read(GreaterEqual(x, 2)), (Values{0, 1, 1, 0}));
  EXPECT_EQ(Read(Where(Greater(x, 1), x, -1)), (Values{-1, 2, 3, -1}));
  for (const Tensor& y : {Maximum(x, 2), Maximum(2, x), Minimum(x, 2), Minimum(2, x)}) {
    EXPECT_TRUE(std::isnan(Read(y)[3]));
  }
  EXPECT_EQ(Read(ArgMax(x, 0)), Values{3});
  EXPECT_TRUE(std::isnan(Read(Min(x))[0]));
}

TEST_P(BreadthTest, Reductions) {
  const Tensor x = ToTensor({{2, 3}, {1, 6, 6, 4, 2, 5}});
  EXPECT_EQ(Sum(x).shape(), Shape());
  EXPECT_EQ(Read(Mean(x)), Values{4});
  EXPECT_EQ(Read(Mean(x, -2)), (Values{2.5, 4, 5.5}));
  EXPECT_EQ(Read(Max(x, 0)), (Values{4, 6, 6}));
  EXPECT_EQ(Read(Min(x.Transpose(), 0)), (Values{1, 2}));
  EXPECT_EQ(Read(ArgMax(x, 1)), (Values{1, 2}));
  EXPECT_EQ(Read(ArgMin(x, 0)), (Values{0, 1, 1}));
  EXPECT_EQ(Read(Max(x) - Min(x)), Values{5});
  EXPECT_TRUE(Refuses([&] { Max(x.Slice(0, 0, 0), 0); }, "empty axis"));
}

TEST_P(BreadthTest, SoftmaxAlongAnyAxisAndItsLogarithmWithoutOverflow) {
  const Tensor x = ToTensor({{2, 2, 1}, {0, 1000, std::log(3), -1000}});
  EXPECT_TRUE(Near(Read(Softmax(x, 0)), {0.25, 1, 0.75, 0}));
  EXPECT_TRUE(Near(Read(LogSoftmax(x, 0)), {std::log(0.25), 0, std::log(0.75), -2000}, 1e-9));
}

TEST_P(BreadthTest, StacksOfMatricesBroadcast) {
  const Tensor rows = ToTensor({{2, 1, 1, 2}, {1, 2, 3, 4}});
  const Tensor columns = Transpose(ToTensor({{3, 1, 2}, {1, 0, 0, 1, 1, 1}}));
  const Tensor product = MatMul(rows, columns);
  EXPECT_EQ(product.shape(), (Shape{2, 3, 1, 1}));
  EXPECT_EQ(Read(product), (Values{1, 2, 3, 3, 4, 7}));
  EXPECT_EQ(Read(MatMul(rows, ToTensor({{2, 1}, {10, 1}}))), (Values{12, 34}));
}

TEST_P(BreadthTest, ImagesWhoseResultIsOnePixelOrOneChannel) {
  const Tensor images =
      Tensor::FromValues({1, 2, 1, 2}, std::vector<float>{1, 3, 10, 30}, device());
  EXPECT_EQ(AveragePool(images, {.kernel = {1, 2}}).ToVector(), (std::vector<float>{2, 20}));
  EXPECT_EQ(Convolution(images, Full({1, 2, 1, 1}, 1, device())).ToVector(),
            (std::vector<float>{11, 33}));
}

TEST_P(BreadthTest, ShapesAndIndices) {
  const Tensor x = ToTensor({{2, 3}, {1, 2, 3, 4, 5, 6}});
  EXPECT_EQ(Read(Reshape(Transpose(x), {-1})), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(Read(Concat({Slice(x, -1, 2, 3), x}, 1)), (Values{3, 1, 2, 3, 6, 4, 5, 6}));
  EXPECT_EQ(Read(Gather(x, 1, ToTensor({{2, 2}, {2, 0, 1, 1}}))), (Values{3, 1, 5, 5}));
  EXPECT_EQ(Read(Gather(x, 0, ToTensor({{1, 1}, {1}}))), (Values{4, 5, 6}));
  const Tensor taken = Take(x, 0, ToTensor({{1, 2}, {1, 0}}));
  EXPECT_EQ(taken.shape(), (Shape{1, 2, 3}));
  EXPECT_EQ(Read(taken), (Values{4, 5, 6, 1, 2, 3}));
  EXPECT_EQ(Read(Take(x, 1, Full({}, 2, device()))), (Values{3, 6}));
  EXPECT_EQ(Read(OneHot(ToTensor({{3}, {1, -1, 0}}), 2)), (Values{0, 1, 0, 0, 1, 0}));
  EXPECT_TRUE(Refuses([&] { Concat({x, x.Transpose()}, 0); }, "[2, 3] and [3, 2]"));
  EXPECT_TRUE(Refuses([&] { Reshape(x, {4, -1}); }, "[2, 3] to [4, -1]"));
}

TEST_P(BreadthTest, AnIndexThatIsNoPositionNeverReadsPastTheTensor) {
  for (const float index : {-1.0F, 3.0F, 0.5F, NAN}) {
    const auto take = [&] { return Take(Full({3}, 1, device()), 0, Full({1}, index, device())); };
    if (device()->asynchronous()) {
      EXPECT_TRUE(std::isnan(Read(take())[0]));
    } else {
      EXPECT_TRUE(Refuses(take, "not a whole number from 0 to 2"));
    }
  }
}

}  // namespace
}  // namespace singa::test
