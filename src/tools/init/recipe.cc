#include "tools/init/recipe.h"

#include <algorithm>

namespace singa::init {

int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most) {
  return std::clamp((samples + survey.samples - 1) / survey.samples, least, most);
}

void SetShape(LayerProto& input, const Shape& shape) {
  input.mutable_store_conf()->clear_shape();
  for (const int64_t size : shape)
    input.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
}

void Standardize(LayerProto& input, const Survey& survey) {
  StoreProto& store = *input.mutable_store_conf();
  store.mutable_mean_value()->Assign(survey.mean.begin(), survey.mean.end());
  store.mutable_std_value()->Assign(survey.deviation.begin(), survey.deviation.end());
}

}  // namespace singa::init
