#include "tools/init/recipe.h"

#include <algorithm>
#include <cmath>

namespace singa::init {

int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most) {
  return std::clamp((samples + survey.samples - 1) / survey.samples, least, most);
}

int64_t SideFor(const Survey& survey, int64_t own, int64_t unit, int64_t least) {
  return std::min(own, std::max(least, 4 * survey.shape[1] / unit * unit));
}

/// Adam moves each weight by about its rate, however large the weight is, and recipes for
/// pretraining leave them at sizes that differ tenfold. Those of timm's ResNet-18 are about 0.2,
/// and it fine-tunes better at 2e-3 than at 5e-4 or 8e-3.
double RateBySizeOfWeights(const io::TensorFile& file) {
  double squares = 0;
  double count = 0;
  for (const auto& [name, tensor] : file.tensors) {
    if (tensor.shape.size() < 2) continue;
    for (const double value : tensor.ToFloats()) {
      squares += value * value;
      ++count;
    }
  }
  const double size = std::sqrt(squares / count);
  if (size > 0.15) return 2e-3;
  return size > 0.07 ? 1e-3 : 5e-4;
}

/// A head that starts from zero sends no noise back into the trained layers.
void MakeHeadFresh(LayerProto& head, float lr_scale, Recipe& recipe) {
  head.clear_frozen();
  head.clear_param();
  head.clear_lr_scale();
  if (lr_scale != 1) head.set_lr_scale(lr_scale);
  ParamGenProto& init = *head.add_param()->mutable_init();
  init.set_type(kConstant);
  init.set_value(0);
  recipe.weights.add_fresh(head.name() + ".*");
}

void AugmentPhotos(const Survey& survey, Recipe& recipe) {
  if (!(survey.classes || survey.multi_label) || !survey.images() || survey.shape[0] != 3) return;
  recipe.augment.set_min_crop_area(0.6F);
  recipe.augment.set_mirror(true);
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
