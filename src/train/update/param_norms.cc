#include "train/update/param_norms.h"

#include <algorithm>

#include "ops/kernels/elementwise.h"
#include "ops/runtime/update.h"

namespace singa {

ParamNorms::ParamNorms(const ParamStore& params, const std::shared_ptr<Device>& device)
    : params_(params),
      on_device_(
          Tensor::Empty({2 * std::ranges::count_if(params.params(), &Param::trainable)}, device)) {}

void ParamNorms::Measure(ops::Reducer* group) {
  const ParamShards* const shards = params_.shards();
  int64_t index = 0;
  const auto measure = [&](const Tensor& flat, Interval place) {
    const Tensor square = on_device_.Slice(0, index, index + 1);
    place.size() > 0 ? ops::SquaredNorm(flat.Slice(0, place.begin, place.end), square)
                     : ops::Fill(square, 0);
    ++index;
  };
  for (const Param* param : params_.params()) {
    if (!param->trainable()) continue;
    if (shards != nullptr) {
      const ParamShards::Unit& unit = shards->units()[shards->UnitOf(*param)];
      for (const Tensor& part : {unit.own_values, unit.own_grads})
        measure(part, shards->PlaceInPart(*param));
      continue;
    }
    const int64_t begin = params_.OffsetOf(*param);
    for (const Tensor& flat : {params_.trainable_values(), params_.trainable_grads()})
      measure(flat, {begin, begin + param->shape().elements()});
  }
  if (shards != nullptr) group->Sum(on_device_);
  squares_ = on_device_.ToVector();
}

}  // namespace singa
