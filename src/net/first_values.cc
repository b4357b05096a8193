#include "net/first_values.h"

#include <algorithm>
#include <cmath>

#include "core/ceil_divide.h"
#include "core/check.h"
#include "core/random.h"
#include "core/system/parallel.h"
#include "net/user/user_types.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

bool IsNormal(InitMethod method) {
  return method == kGaussian || method == kGaussianSqrtFanIn || method == kXavierNormal ||
         method == kHeNormal;
}

/// What a method multiplies its draws by to suit the parameter's size.
double FanFactor(InitMethod method, const ParamSpec& spec) {
  if (method == kConstant || method == kGaussian || method == kUniform) return 1;
  RequireField(
      spec.shape.rank() >= 2, "init.type",
      "{} needs a matrix or filters, but the {} is {}; use kConstant, kGaussian or kUniform",
      InitMethod_Name(method), spec.role, spec.shape);
  const auto rows = static_cast<double>(spec.shape[0]);
  const auto columns = static_cast<double>(spec.shape.Sample().elements());
  const double in = spec.fan_in > 0 ? static_cast<double>(spec.fan_in) : columns;
  const double out = spec.fan_out > 0 ? static_cast<double>(spec.fan_out) : rows;
  switch (method) {
    case kGaussianSqrtFanIn:
      return std::sqrt(1 / columns);
    case kUniformSqrtFanIn:
      return std::sqrt(3 / columns);
    case kUniformSqrtFanInOut:
      return std::sqrt(1 / (rows + columns));
    case kXavierUniform:
      return std::sqrt(6 / (in + out));
    case kXavierNormal:
      return std::sqrt(2 / (in + out));
    case kHeUniform:
      return std::sqrt(6 / in);
    default:
      return std::sqrt(2 / in);
  }
}

}  // namespace

double RandomNumbers::Uniform(uint64_t position) const { return RandomUniform(key_, position); }
double RandomNumbers::Normal(uint64_t position) const { return RandomNormal(key_, position); }

FirstValues::FirstValues(const ParamProto& proto, const ParamSpec& spec) : spec_(spec) {
  if (!proto.has_init()) {
    const double bound = spec.fan_in > 0 ? 1 / std::sqrt(static_cast<double>(spec.fan_in)) : 0;
    offset_ = spec.fan_in > 0 ? -bound : spec.constant;
    scale_ = 2 * bound;
    return;
  }
  const ParamGenProto& init = proto.init();
  if (init.type() == kUserInit) {
    user_ = WithinField("init", "",
                        [&] { return Create<Initializer>(init.user_type(), init.user_conf()); });
    scale_ = init.value();
    return;
  }
  RequireField(init.has_type(), "init", "init needs a type, such as kConstant or kHeNormal");
  const double factor = init.value() * FanFactor(init.type(), spec);
  normal_ = IsNormal(init.type());
  if (init.type() == kConstant) {
    offset_ = factor;
  } else if (normal_) {
    offset_ = factor * init.mean();
    scale_ = factor * init.std();
  } else {
    RequireField(init.low() <= init.high(), "init", "low ({}) must not exceed high ({})",
                 init.low(), init.high());
    offset_ = factor * init.low();
    scale_ = factor * (static_cast<double>(init.high()) - init.low());
  }
}

std::vector<float> FirstValues::Draw(uint64_t key, std::span<const Interval> places,
                                     int threads) const {
  if (user_) {
    std::vector<float> values(spec_.shape.elements());
    user_->Fill(spec_, RandomNumbers(key), values);
    for (float& value : values) value *= static_cast<float>(scale_);
    Require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
            "the initialiser gives its {} a value that is not finite", spec_.role);
    std::vector<float> own;
    for (const auto& [begin, end] : places)
      own.insert(own.end(), values.begin() + begin, values.begin() + end);
    return own;
  }
  int64_t count = 0;
  for (const Interval& place : places) count += place.size();
  std::vector<float> values(count, static_cast<float>(offset_));
  if (scale_ == 0) return values;
  constexpr int64_t kRun = 1 << 16;
  float* out = values.data();
  for (const Interval& place : places) {
    ParallelFor(CeilDivide(place.size(), kRun), threads, [&](int64_t run) {
      for (int64_t i = run * kRun; i < std::min((run + 1) * kRun, place.size()); ++i) {
        const double draw = (normal_ ? RandomNormal : RandomUniform)(key, place.begin + i);
        out[i] = static_cast<float>(offset_ + scale_ * draw);
      }
    });
    out += place.size();
  }
  return values;
}

}  // namespace singa
