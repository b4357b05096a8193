#include "tools/self_test/trial.h"

#include <algorithm>

#include "core/bfloat16.h"
#include "core/random.h"
#include "singa/core/worker_thread.h"

namespace singa::self_test {
namespace {

/// So many elements of either type keep the tensor after them aligned.
constexpr int64_t kGuardElements = 128;
constexpr float kGuardValue = -49152;

/// The position of a row-major element, written like a shape.
Shape PositionOf(int64_t index, const Shape& shape) {
  Shape position = shape;
  for (size_t axis = shape.rank(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return position;
}

double Distance(float actual, float expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  const double distance = std::fabs(static_cast<double>(actual) - expected);
  return std::isnan(distance) ? INFINITY : distance;
}

Difference Compare(const Observation& actual, const Observation& expected) {
  Require<Error>(actual.name == expected.name && actual.shape == expected.shape,
                 "{} {} came where {} {} was expected", actual.name, actual.shape, expected.name,
                 expected.shape);
  double peak = 0;
  double largest = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < std::ssize(expected.values); ++i) {
    if (std::isfinite(expected.values[i]))
      peak = std::max<double>(peak, std::fabs(expected.values[i]));
    if (const double distance = Distance(actual.values[i], expected.values[i]);
        distance > largest) {
      largest = distance;
      worst = i;
    }
  }
  if (largest == 0) return {};
  // Whether few elements are off, or most, tells a fault of indexing from one of arithmetic.
  int64_t alike = 0;
  for (int64_t i = 0; i < std::ssize(expected.values); ++i) {
    alike += static_cast<int>(Distance(actual.values[i], expected.values[i]) >= largest / 16);
  }
  return {peak > 0 ? largest / peak : INFINITY,
          fmt::format("{}: element {} of {} is {}, not {}; {} of {} are off by a like amount",
                      expected.name, PositionOf(worst, expected.shape), expected.shape,
                      actual.values[worst], expected.values[worst], alike, expected.values.size())};
}

}  // namespace

const char* NameOf(Layout layout) {
  return layout == Layout::kRowMajor ? "row-major" : "channels-last";
}

const char* NameOf(Write write) { return write == Write::kAdd ? "adding" : "overwriting"; }

Observations Trial::Run(const std::shared_ptr<Device>& device, Precision precision,
                        const Body& body) {
  Trial trial(device, precision);
  WorkerThread thread(device, [&](const WorkerThread&) {
    body(trial);
    trial.RequireIntactGuards();
  });
  try {
    thread.Start();
    thread.Join();
  } catch (const Error& error) {
    Fail<Error>("on {}{}{}: {}", device->name(), trial.part_.empty() ? "" : ", ", trial.part_,
                error.what());
  }
  return std::move(trial.kept_);
}

std::vector<float> Trial::Values(const std::string& name, int64_t count, Range range) const {
  const uint64_t key = RandomKey(0, "self-test", name);
  std::vector<float> values(count);
  std::array<uint32_t, 4> words{};
  for (int64_t i = 0; i < count; ++i) {
    if (i % 4 == 0) words = std::bit_cast<decltype(words)>(Philox(key, 0, i / 4));
    const auto value =
        static_cast<float>(range.low + (range.high - range.low) * (words[i % 4] * 0x1p-32));
    values[i] = precision_ == Precision::kBF16 ? FromBFloat16(ToBFloat16(value)) : value;
  }
  return values;
}

Tensor Trial::Upload(const std::string& name, const Shape& shape, const std::vector<float>& values,
                     Form form) {
  const bool narrow = device_->keeps_bfloat16() && !form.wide;
  const DType dtype = narrow ? DType::kBFloat16 : DType::kFloat32;
  const int64_t begin = kGuardElements + (form.misaligned ? 1 : 0);
  const int64_t end = begin + shape.elements();
  const Tensor memory = Tensor::Empty({end + kGuardElements}, device_, dtype);
  const Guarded& guards = guarded_.emplace_back(
      Guarded{name, memory.Slice(0, 0, begin), memory.Slice(0, end, memory.size())});
  for (const Tensor& guard : {guards.before, guards.after}) {
    guard.Assign(std::vector(guard.size(), kGuardValue));
  }
  Tensor tensor = memory.Carve(begin * SizeOf(dtype), shape, dtype, form.layout);
  tensor.Assign(values);
  return tensor;
}

Tensor Trial::Input(const std::string& name, const Shape& shape, Form form, Range range) {
  return Upload(name, shape, Values(name, shape.elements(), range), form);
}

Sink Trial::Output(const std::string& name, const Shape& shape, Write write, Form form) {
  if (write == Write::kAdd) return {Input(name, shape, form), write};
  return {Upload(name, shape, std::vector(shape.elements(), NAN), form), write};
}

Workspace Trial::WorkspaceFor(const ops::Plan& plan) const {
  const auto bytes = [&](size_t count) {
    return Tensor::Empty({static_cast<int64_t>(count)}, device_, DType::kUInt8);
  };
  return {bytes(plan.scratch_bytes()), bytes(plan.saved_bytes())};
}

void Trial::Keep(const std::string& name, const Tensor& tensor) {
  try {
    Keep(name, tensor.shape(), tensor.ToVector());
  } catch (const Error& error) {
    Fail<Error>("waiting for {}: {}", name, error.what());
  }
}

void Trial::Keep(const std::string& name, const Shape& shape, std::vector<float> values) {
  kept_.push_back(
      {part_.empty() ? name : fmt::format("{} ({})", name, part_), shape, std::move(values)});
}

void Trial::RequireIntactGuards() {
  const auto intact = [](const Tensor& guard) {
    return std::ranges::count(guard.ToVector(), kGuardValue) == guard.size();
  };
  for (const auto& [name, before, after] : guarded_) {
    Require<Error>(intact(before), "something wrote before the start of {}", name);
    Require<Error>(intact(after), "something wrote beyond the end of {}", name);
  }
  guarded_.clear();
}

Difference Compare(const Observations& actual, const Observations& expected, bool nans) {
  Require<Error>(!expected.empty() && actual.size() == expected.size(),
                 "there are {} results, and {} were expected", actual.size(), expected.size());
  Difference worst;
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool has_nan =
        std::ranges::any_of(expected[i].values, [](float x) { return std::isnan(x); });
    Require<Error>(has_nan == nans, "{}: the reference has {} NaN", expected[i].name,
                   nans ? "lost its" : "a");
    Difference difference = Compare(actual[i], expected[i]);
    if (difference.error > worst.error) worst = std::move(difference);
  }
  return worst;
}

}  // namespace singa::self_test
