// The CPU's products in 8 bits and in bfloat16.

#include <fmt/format.h>

#include <cmath>

#include "backend/cpu/gemm/int8.h"
#include "core/random.h"
#include "ops/runtime/int8_weight.h"
#include "singa/singa.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

Floats Normal(int64_t count, uint64_t key) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(RandomNormal(key, i));
  return values;
}

/// The length of the difference, over that of `wanted`.
double RelativeError(const Floats& got, const Floats& wanted) {
  double error = 0;
  double length = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(double{got.at(i)} - wanted[i], 2);
    length += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / length);
}

std::shared_ptr<Device> Cpu(Precision precision, int threads = 1) {
  return Device::Open({.name = "cpu", .threads = threads, .precision = precision});
}

/// Rounding 64 normal values to 255 steps errs by 0.6% of them, and there are two factors.
constexpr double kInt8Error = 0.012;

class Int8 : public testing::Test {
 protected:
  void SetUp() override {
    if (Cpu(Precision::kInt8)->precision() != Precision::kInt8)
      GTEST_SKIP() << "this CPU has no AVX2";
  }

  /// a w, for a weight that is summed along `axis`. With `finished`, it is relu(3 + a w + bias).
  static Floats Product(const std::shared_ptr<Device>& device, const cpu::ProductSize& size,
                        const Floats& a, int axis = 1, bool finished = false) {
    const Tensor weight =
        Tensor::FromValues(axis == 0 ? Shape{size.k, size.n} : Shape{size.n, size.k},
                           Normal(size.k * size.n, 2), device);
    ops::Factor factor = axis == 0 ? weight : weight.Transpose();
    ops::Int8Weight copies(weight);
    if (device->precision() == Precision::kInt8) {
      copies.Reserve(axis);
      factor = copies.FactorAlong(axis);
    }
    const Tensor c = Full({size.m, size.n}, finished ? 3 : NAN, device);
    ops::MatMul(
        Tensor::FromValues({size.m, size.k}, std::span(a).first(size.m * size.k), device), factor,
        {c, finished ? Write::kAdd : Write::kOverwrite},
        {finished ? Tensor::FromValues({size.n}, Normal(size.n, 3), device) : Tensor(), finished});
    return c.ToVector();
  }

  static std::unique_ptr<NeuralNet> Net(Precision precision, bool frozen) {
    return NetBuilder()
        .Input("x", {5, 70})
        .Add(fmt::format(
            "name: 'wide' type: kInnerProduct frozen: {} innerproduct_conf {{ num_output: 90 }}",
            frozen))
        .Add(fmt::format("name: 'y' type: kInnerProduct frozen: {} innerproduct_conf {{ "
                         "num_output: 50 transpose: true }}",
                         frozen))
        .Build([&] {
          NetOptions options;
          options.device = Cpu(precision);
          options.input_gradients = {"x"};
          options.output_gradients = {"y"};
          return options;
        }());
  }

  /// Returns the output, and the input's gradient.
  static std::pair<Floats, Floats> BothPasses(NeuralNet& net) {
    net.Feed(0, Normal(int64_t{5} * 70, 1));
    net.Forward(true);
    Floats y = net.layer("y").data().ToVector();
    net.BackwardFrom(
        {Tensor::FromValues({5, 50}, Normal(int64_t{5} * 50, 4), net.options().device)});
    return {std::move(y), net.layer("x").grad().ToVector()};
  }
};

TEST_F(Int8, ProductsOfAnySizeErrByAboutOnePercent) {
  int style = 0;
  for (const cpu::ProductSize size : {cpu::ProductSize{1, 200, 64},
                                      {2, 131, 1},
                                      {3, 77, 65},
                                      {5, 64, 1100},
                                      {7, 47, 130},
                                      {13, 16, 2100},
                                      {200, 5, 63},
                                      {401, 81, 70}}) {
    for (const int axis : {0, 1}) {
      const bool finished = style++ % 3 == 0;
      const Floats a = Normal(size.m * size.k, 1);
      EXPECT_LT(RelativeError(Product(Cpu(Precision::kInt8, 2), size, a, axis, finished),
                              Product(Cpu(Precision::kFloat32), size, a, axis, finished)),
                kInt8Error)
          << size.m << " x " << size.n << " x " << size.k << " along " << axis;
    }
  }
}

TEST_F(Int8, ALargeFeatureLeavesTheOthersTheirBits) {
  const cpu::ProductSize size{20, 100, 64};
  Floats outlier(size.m * size.k);
  Floats both = Normal(size.m * size.k, 1);
  for (int64_t i = 0; i < size.m; ++i) outlier[i * size.k + 7] = both[i * size.k + 7] = 250;
  // Without the rotation, one step would be 2, and most of the other features would become 0.
  const auto of_the_others = [&](Precision precision) {
    Floats product = Product(Cpu(precision), size, both);
    std::ranges::transform(product, Product(Cpu(precision), size, outlier), product.begin(),
                           std::minus());
    return product;
  };
  EXPECT_LT(RelativeError(of_the_others(Precision::kInt8), of_the_others(Precision::kFloat32)),
            0.1);
}

TEST_F(Int8, ARowHasTheSameBitsInAnyBatchAndOnAnyThreads) {
  const Floats a = Normal(int64_t{210} * 1100, 1);
  const Floats alone = Product(Cpu(Precision::kInt8), {1, 90, 1100}, a);
  for (const int64_t rows : {2, 7, 210}) {
    Floats product = Product(Cpu(Precision::kInt8, 3), {rows, 90, 1100}, a);
    product.resize(90);
    EXPECT_EQ(product, alone) << rows;
  }
}

TEST_F(Int8, ShorterVectorsGiveTheSameBits) {
  const cpu::ProductSize size{11, 83, 200};
  const Floats a = Normal(size.m * size.k, 1);
  const Floats b = Normal(size.n * size.k, 2);
  std::vector<cpu::Int8Panel> packed(CeilDivide(size.n, 16) * CeilDivide(size.k, 64));
  Floats c(size.m * size.n);
  PackInt8(cpu::InstructionSet::kAvx2, cpu::Strided{b.data(), 1, size.k}, size.k, size.n,
           packed.data());
  MultiplyInInt8(cpu::InstructionSet::kAvx2, size, {a.data(), size.k, 1}, packed.data(),
                 {c.data(), size.n}, *cpu::OwnPackingBuffers());
  EXPECT_EQ(c, Product(Cpu(Precision::kInt8), size, a));
}

TEST_F(Int8, ZerosGiveZerosAndWhatIsNotFiniteStaysInItsRow) {
  Floats a = Normal(int64_t{4} * 100, 1);
  std::fill_n(a.begin(), 100, 0.0F);
  a[170] = NAN;
  a[203] = INFINITY;
  const Floats c = Product(Cpu(Precision::kInt8), {4, 20, 100}, a);
  for (int j = 0; j < 20; ++j) {
    EXPECT_EQ(c[j], 0);
    EXPECT_FALSE(std::isfinite(c[20 + j]) || std::isfinite(c[40 + j]));
    EXPECT_TRUE(std::isfinite(c[60 + j]));
  }
}

TEST_F(Int8, OnlyFrozenWeightsAreRounded) {
  const auto [y, dx] = BothPasses(*Net(Precision::kFloat32, true));
  const auto [rounded_y, rounded_dx] = BothPasses(*Net(Precision::kInt8, true));
  for (const double error : {RelativeError(rounded_y, y), RelativeError(rounded_dx, dx)}) {
    EXPECT_GT(error, kInt8Error / 4);
    EXPECT_LT(error, kInt8Error * std::sqrt(2));
  }
  EXPECT_EQ(BothPasses(*Net(Precision::kInt8, false)), std::pair(y, dx));
}

TEST_F(Int8, AWeightThatIsAssignedToIsRoundedAgain) {
  const auto used = Net(Precision::kInt8, true);
  const auto fresh = Net(Precision::kInt8, true);
  const auto before = BothPasses(*used);
  for (const NeuralNet* net : {used.get(), fresh.get()})
    net->layer("wide").GetParams().front()->data().Assign(Normal(int64_t{70} * 90, 5));
  EXPECT_NE(BothPasses(*fresh), before);
  EXPECT_EQ(BothPasses(*used), BothPasses(*fresh));
}

TEST(CpuBFloat16, RoundsTheFactorsAndNotTheSums) {
  const auto narrow = Cpu(Precision::kBF16, 2);
  if (narrow->precision() != Precision::kBF16) GTEST_SKIP() << "this CPU has no fast bfloat16";
  const auto product = [](const std::shared_ptr<Device>& device, int64_t rows, bool rounds) {
    const auto factor = [&](const Shape& shape, uint64_t key) {
      Floats values = Normal(shape.elements(), key);
      for (float& value : values) value = rounds ? FromBFloat16(ToBFloat16(value)) : value;
      return Tensor::FromValues(shape, values, device);
    };
    return Linear(factor({rows, 601}, 1), factor({70, 601}, 2)).ToVector();
  };
  const auto exact = Cpu(Precision::kFloat32);
  for (const int64_t rows : {1, 7, 30}) {
    EXPECT_LT(RelativeError(product(narrow, rows, false), product(exact, rows, true)), 1e-6)
        << rows;
    EXPECT_GT(RelativeError(product(narrow, rows, false), product(exact, rows, false)), 1e-3)
        << rows;
  }
}

TEST(CpuPrecision, OneThatWouldNotBeFasterIsFloat32WithANotice) {
  for (const Precision wanted : {Precision::kTF32, Precision::kBF16, Precision::kInt8}) {
    std::string notice;
    const auto device =
        Device::Open({.name = "cpu",
                      .precision = wanted,
                      .wide_vectors = false,
                      .on_notice = [&](const std::string& text) { notice = text; }});
    EXPECT_EQ(device->precision(), Precision::kFloat32);
    EXPECT_TRUE(Says(notice, {NameOf(wanted), "float32"}));
  }
}

}  // namespace
}  // namespace singa::test
