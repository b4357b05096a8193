#include "models/encoders/preprocessing.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/text.h"

namespace singa::models {
namespace {

constexpr double kWhite = 255;
constexpr int64_t kLargestSide = 16384;
constexpr int kPillowBilinear = 2;
constexpr int kPillowBicubic = 3;

using Sides = std::array<int64_t, 2>;

/// Returns the sides, which the settings have in that key, unless they are too large.
Sides CheckedSides(const Settings& settings, const std::string& key, const Sides& sides) {
  if (std::max(sides[0], sides[1]) > kLargestSide)
    settings.Refuse(key, fmt::format("sides of up to {} pixels", kLargestSide));
  return sides;
}

void SetShape(int64_t channels, const Sides& sides, LayerProto& input) {
  for (const int64_t size : {channels, sides[0], sides[1]})
    input.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
}

/// The net takes (pixel * scale - mean) / deviation.
void SetScaling(double scale, std::span<const double> mean, std::span<const double> deviation,
                LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  for (const double each : mean) store.add_mean_value(static_cast<float>(each / scale));
  for (const double each : deviation) store.add_std_value(static_cast<float>(each / scale));
  store.add_pixel_range(0);
  store.add_pixel_range(kWhite);
  store.set_channel_order(StoreProto::kRGB);
}

void SetCropShare(const Settings& settings, int64_t side, LayerProto& input) {
  const double resized = std::floor(static_cast<double>(side) / settings.Real("crop_pct", 0.875));
  if (resized < static_cast<double>(side) || resized > kLargestSide) settings.Refuse("crop_pct");
  input.mutable_image_conf()->set_resize(static_cast<int32_t>(resized));
}

/// A size is one number, or has a shortest_edge, or a height and a width.
Sides SidesIn(const Settings& processor, const std::string& key, int64_t usual) {
  if (!processor.Has(key) || !processor.json()[key].is_object())
    return CheckedSides(processor, key, {processor.Size(key, usual), processor.Size(key, usual)});
  const Settings size = processor.Object(key);
  size.RequireUsual("longest_edge", nullptr);
  const bool square = size.Has("shortest_edge");
  return CheckedSides(processor, key,
                      {size.Size(square ? "shortest_edge" : "height"),
                       size.Size(square ? "shortest_edge" : "width")});
}

/// Returns "vit", "deit", "bit" or "convnext".
std::string KindOfProcessor(const Settings& processor, const Settings& config) {
  const std::string key =
      processor.Has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string type = config.Text("model_type", "");
  const std::string usual = type == "dinov2" ? "bit" : (type == "resnet" ? "convnext" : type);
  const std::string name = Lowered(processor.Text(key, usual + "image"));
  for (std::string kind : {"vit", "deit", "bit", "convnext"}) {
    if (name.starts_with(kind + "image") || name.starts_with(kind + "feature")) return kind;
  }
  processor.Refuse(key, "those of ViT, DeiT, Bit and ConvNext");
}

/// Returns the sides of a sample.
Sides TakeFraming(const Settings& processor, const std::string& kind, LayerProto& input) {
  constexpr int64_t kConvNextStretchesFrom = 384;
  ImageProto& conf = *input.mutable_image_conf();
  processor.RequireUsual("do_resize", true);
  if (kind == "convnext") {
    const Sides sides = SidesIn(processor, "size", kConvNextStretchesFrom);
    sides[0] < kConvNextStretchesFrom ? SetCropShare(processor, sides[0], input)
                                      : conf.set_stretch(true);
    return sides;
  }
  const Sides resized = SidesIn(processor, "size", kind == "deit" ? 256 : 224);
  const nlohmann::json size = processor.json().value("size", nlohmann::json());
  const bool stretches =
      size.is_object() ? !processor.Object("size").Has("shortest_edge") : kind != "bit";
  if (stretches) conf.set_stretch(true);
  if (!processor.Flag("do_center_crop", kind != "vit")) {
    if (!stretches) processor.Refuse("do_center_crop", "only images of one size");
    return resized;
  }
  const Sides sides = SidesIn(processor, "crop_size", 224);
  if (sides == resized) return sides;
  if (resized[0] != resized[1] || resized[0] < std::max(sides[0], sides[1]))
    processor.Refuse("crop_size", "only a cut from within a square size");
  conf.set_resize(static_cast<int32_t>(resized[0]));
  return sides;
}

/// Returns the mean or the deviation for pixels from 0 to 1, with a value for each channel.
std::vector<double> InUnitRange(const google::protobuf::RepeatedField<float>& values,
                                const StoreProto& store, bool mean) {
  const double black = store.pixel_range().empty() ? 0 : store.pixel_range(0);
  const double white = store.pixel_range().empty() ? kWhite : store.pixel_range(1);
  std::vector<double> scaled;
  for (int channel = 0; channel < store.shape(0); ++channel) {
    const double value = values.empty() ? (mean ? 0 : 1) : values[channel % values.size()];
    scaled.push_back(std::round((value - (mean ? black : 0)) / (white - black) * 1e6) / 1e6);
  }
  return scaled;
}

/// Returns the side that images are scaled to before the cut, or 0 if there is no square one.
int64_t RequirePortable(const LayerProto& input, const std::string& source) {
  const StoreProto& store = input.store_conf();
  Require(
      store.shape_size() == 3 && !store.has_mean_file() && !store.has_std_file() &&
          store.channel_order() != StoreProto::kBGR,
      "{}: this format needs images in RGB with a mean_value and a std_value; use --format onnx",
      source);
  Require(!input.image_conf().pad() || input.image_conf().stretch(),
          "{}: this format cannot pad images; use --format onnx", source);
  Require(input.image_conf().background() == kWhite,
          "{}: this format has no background for transparent images; use --format onnx", source);
  if (input.image_conf().has_resize()) return input.image_conf().resize();
  Require(store.shape(1) == store.shape(2) || input.image_conf().stretch(),
          "{}: this format cuts images that are not square only after an image_conf.resize; use "
          "--format onnx",
          source);
  return store.shape(1) == store.shape(2) ? store.shape(1) : 0;
}

}  // namespace

void TakeProcessor(const Settings& processor, const Settings& config, LayerProto& input) {
  const std::string kind = KindOfProcessor(processor, config);
  SetShape(config.Size("num_channels", 3), TakeFraming(processor, kind, input), input);
  const nlohmann::json filter = processor.json().value(
      "resample", nlohmann::json(kind == "vit" ? kPillowBilinear : kPillowBicubic));
  if (filter != kPillowBilinear && filter != kPillowBicubic)
    processor.Refuse("resample", "2, which is bilinear, and 3, which is bicubic");
  ImageProto& conf = *input.mutable_image_conf();
  conf.set_interpolation(filter == kPillowBicubic ? ImageProto::kBicubic : ImageProto::kBilinear);
  conf.set_floor_margin(true);
  const double scale =
      processor.Flag("do_rescale", true) ? processor.Real("rescale_factor", 1 / kWhite) : 1;
  if (scale == 0) processor.Refuse("rescale_factor");
  const auto statistic = [&](const char* key, double neutral) {
    if (!processor.Flag("do_normalize", true)) return std::vector{neutral};
    return kind == "bit" || processor.Has(key) ? processor.Reals(key) : std::vector{0.5};
  };
  SetScaling(scale, statistic("image_mean", 0), statistic("image_std", 1), input);
}

void TakePretrainedCfg(const Settings& cfg, LayerProto& input) {
  const std::vector<int64_t> size = cfg.Sizes("input_size", {3, 224, 224});
  if (size.size() != 3) cfg.Refuse("input_size");
  SetShape(size[0], CheckedSides(cfg, "input_size", {size[1], size[2]}), input);
  if (size[1] == size[2]) {
    SetCropShare(cfg, size[1], input);
  } else if (cfg.Real("crop_pct", 0.875) != 1) {
    cfg.Refuse("input_size", "only squares, unless crop_pct is 1");
  }
  ImageProto& conf = *input.mutable_image_conf();
  const std::string mode = cfg.Text("crop_mode", "center");
  if (mode != "center" && mode != "squash") cfg.Refuse("crop_mode", "center and squash");
  if (mode == "squash") conf.set_stretch(true);
  const std::string filter = cfg.Text("interpolation", "bicubic");
  if (filter != "bicubic" && filter != "bilinear")
    cfg.Refuse("interpolation", "bilinear and bicubic");
  conf.set_interpolation(filter == "bicubic" ? ImageProto::kBicubic : ImageProto::kBilinear);
  SetScaling(1 / kWhite, cfg.Reals("mean"), cfg.Reals("std"), input);
}

void ScalePixels(std::span<const float> mean, std::span<const float> deviation, LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  store.clear_mean_value();
  store.clear_std_value();
  store.clear_pixel_range();
  Require(std::ranges::all_of(deviation, [](float each) { return each > 0; }),
          "--std must be above 0");
  SetScaling(1 / kWhite, std::vector<double>(mean.begin(), mean.end()),
             deviation.empty() ? std::vector{1.0}
                               : std::vector<double>(deviation.begin(), deviation.end()),
             input);
}

Shape AsPlanes(const Shape& sample) {
  const auto are_colours = [](int64_t size) { return size >= 1 && size <= 4; };
  Require(sample.rank() == 3 && (are_colours(sample[0]) || are_colours(sample[2])),
          "its samples {} are no pictures", sample);
  return are_colours(sample[0]) ? sample : Shape{sample[2], sample[0], sample[1]};
}

nlohmann::json ProcessorOf(const LayerProto& input, const std::string& source) {
  const int64_t resized = RequirePortable(input, source);
  const StoreProto& store = input.store_conf();
  const ImageProto& conf = input.image_conf();
  const nlohmann::json sides = {{"height", store.shape(1)}, {"width", store.shape(2)}};
  nlohmann::json size = {{"shortest_edge", resized}};
  if (conf.stretch())
    size = resized > 0 ? nlohmann::json{{"height", resized}, {"width", resized}} : sides;
  // This processor can do all that an input does, and serves any model.
  return {
      {"image_processor_type", "BitImageProcessor"},
      {"do_convert_rgb", store.shape(0) == 3},
      {"do_resize", true},
      {"size", size},
      {"resample", conf.interpolation() == ImageProto::kBicubic ? kPillowBicubic : kPillowBilinear},
      {"do_center_crop", true},
      {"crop_size", sides},
      {"do_rescale", true},
      {"rescale_factor", 1 / kWhite},
      {"do_normalize", true},
      {"image_mean", InUnitRange(store.mean_value(), store, true)},
      {"image_std", InUnitRange(store.std_value(), store, false)}};
}

nlohmann::json PretrainedCfgOf(const LayerProto& input, const std::string& source) {
  const int64_t resized = RequirePortable(input, source);
  const StoreProto& store = input.store_conf();
  const ImageProto& conf = input.image_conf();
  Require(store.shape(1) == store.shape(2) || !conf.has_resize(),
          "{}: timm cuts only squares from resized images; use --format onnx", source);
  // timm rounds side / crop_pct down.
  const bool cuts = resized > store.shape(1);
  return {{"input_size", {store.shape(0), store.shape(1), store.shape(2)}},
          {"crop_pct", cuts ? store.shape(1) / (static_cast<double>(resized) + 0.25) : 1.0},
          {"crop_mode", conf.stretch() ? "squash" : "center"},
          {"interpolation", conf.interpolation() == ImageProto::kBicubic ? "bicubic" : "bilinear"},
          {"mean", InUnitRange(store.mean_value(), store, true)},
          {"std", InUnitRange(store.std_value(), store, false)}};
}

LayerProto PictureInputFor(const io::ModelFolder& folder) {
  const auto settings = [&](const char* name) {
    return Settings(folder.FindText(name).value_or("{}"), folder.source() + "/" + name);
  };
  LayerProto input;
  input.set_type(kImageInput);
  const Settings config = settings("config.json");
  if (folder.Find("preprocessor_config.json")) {
    TakeProcessor(settings("preprocessor_config.json"), config, input);
    return input;
  }
  Require(config.Has("pretrained_cfg"),
          "{} has no preprocessor_config.json, and no config.json of timm's; give --mean and --std",
          folder.source());
  TakePretrainedCfg(config.Object("pretrained_cfg"), input);
  return input;
}

LayerProto TokenizedTableInput() {
  LayerProto input;
  input.set_type(kTableInput);
  input.mutable_text_conf()->set_unit(TextProto::kTokenizer);
  return input;
}

}  // namespace singa::models
