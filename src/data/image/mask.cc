#include "data/image/mask.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/image/channels.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

constexpr int32_t kWhiteLevel = 255;
constexpr int32_t kGreyColour = 0x010101;
constexpr size_t kMostMaskValues = 1024;

/// Calls `visit` with the value of each run of equal pixels in a row.
template <typename Visit>
void ForEachRun(const io::Image& mask, const Visit& visit) {
  const auto value_at = [&](int64_t at) -> MaskValue {
    if (!mask.palette.empty()) {
      const io::Image::Rgba& rgba = mask.palette[mask.bytes[at]];
      return {mask.bytes[at], rgba[0] << 16 | rgba[1] << 8 | rgba[2]};
    }
    if (mask.grey()) {
      const float level = std::round(mask.value(at) / mask.step);
      Require(
          level >= 0 && level <= UINT16_MAX && std::fabs(mask.value(at) / mask.step - level) < 0.1F,
          "it has the value {}, and those of a mask are whole numbers from 0 to {}",
          mask.value(at) / mask.step, UINT16_MAX);
      const auto number = static_cast<int32_t>(level);
      return {number, mask.deep() ? MaskValue::kNone : number * kGreyColour};
    }
    int32_t colour = 0;
    for (int64_t c = 0; c < 3; ++c) colour = colour << 8 | static_cast<uint8_t>(mask.value(at + c));
    return {colour % kGreyColour == 0 ? colour / kGreyColour : MaskValue::kNone, colour};
  };
  const auto same = [&](int64_t a, int64_t b) {
    for (int64_t c = 0; c < mask.channels; ++c) {
      if (mask.value(a * mask.channels + c) != mask.value(b * mask.channels + c)) return false;
    }
    return true;
  };
  for (int64_t first = 0, end = 0; first < mask.height * mask.width; first = end) {
    const int64_t row_end = (first / mask.width + 1) * mask.width;
    for (end = first + 1; end < row_end && same(first, end);) ++end;
    MaskValue run = value_at(first * mask.channels);
    run.pixels = end - first;
    visit(run);
  }
}

std::string SpellMaskCode(int32_t code, bool colour) {
  return colour ? fmt::format("#{:06x}", code) : std::to_string(code);
}

/// Numbers serve unless a pixel has none, or the files disagree on their colours, as those do whose
/// palettes a program has sorted.
bool NeedsColours(std::span<const MaskValue> values) {
  std::set<int32_t> numbers;
  std::set<int32_t> colours;
  std::set<std::pair<int32_t, int32_t>> pairs;
  for (const MaskValue& value : values) {
    numbers.insert(value.number);
    colours.insert(value.colour);
    pairs.emplace(value.number, value.colour);
  }
  if (colours.contains(MaskValue::kNone)) return false;
  return numbers.contains(MaskValue::kNone) ||
         pairs.size() > std::min(numbers.size(), colours.size());
}

/// Smoothing and lossy compression leave values that are only specks and outlines, whose runs are
/// short. If half of the values are such, this returns the others, one for each group of close
/// ones.
std::vector<int32_t> SolidAmongBlurred(const std::map<int32_t, MaskValue>& totals) {
  constexpr int32_t kClose = 12;
  std::vector<int32_t> solid;
  size_t specks = 0;
  int32_t before = -kClose - 1;
  for (const auto& [code, total] : totals) {
    specks += 2 * total.pixels < 5 * total.runs ? 1 : 0;
    if (total.pixels < 4 * total.runs) continue;
    if (code - std::exchange(before, code) > kClose) solid.push_back(code);
  }
  return specks >= 2 && 2 * specks >= totals.size() ? solid : std::vector<int32_t>();
}

/// Some masks have 1 for the class that others have 255 for.
bool MixesScales(std::span<const std::vector<MaskValue>> masks,
                 const std::map<int32_t, MaskValue>& totals) {
  return totals.size() == 3 && totals.contains(0) && totals.contains(1) &&
         totals.contains(kWhiteLevel) &&
         std::ranges::none_of(masks, [](const std::vector<MaskValue>& values) {
           return std::ranges::count_if(
                      values, [](const MaskValue& value) { return value.number > 0; }) > 1;
         });
}

void FitThreshold(std::span<const std::vector<MaskValue>> masks,
                  const std::map<int32_t, MaskValue>& totals, bool by_colour, MaskProto& conf) {
  if (!by_colour && MixesScales(masks, totals)) conf.set_threshold(1);
  const std::vector<int32_t> solid = SolidAmongBlurred(totals);
  if (solid.size() < 2) return;
  Require(solid.size() == 2 && !by_colour && solid.back() <= kWhiteLevel,
          "its masks have {} different values, of which most are only specks and outlines, as JPEG "
          "and smoothing leave them; save masks as PNG, and scale them to the nearest pixel",
          totals.size());
  conf.set_threshold((solid.front() + solid.back() + 1) / 2);
}

/// Pillow and others save a grey picture as a GIF with a palette of its few levels.
bool HasOnlyGreys(std::span<const io::Image::Rgba> palette) {
  return std::ranges::all_of(palette,
                             [](const io::Image::Rgba& rgba) {
                               return rgba[0] == rgba[1] && rgba[0] == rgba[2];
                             }) &&
         std::ranges::any_of(palette, [](const io::Image::Rgba& rgba) { return rgba[0] > 0; });
}

/// Data sets that number their classes from 0 mark the pixels to ignore with 255.
bool IgnoresWhite(const std::map<int32_t, MaskValue>& pixels) {
  constexpr int64_t kSmall = 64;
  return pixels.size() > 2 && pixels.rbegin()->first == kWhiteLevel &&
         std::next(pixels.rbegin())->first < std::max(kSmall, 3 * std::ssize(pixels) / 2);
}

}  // namespace

io::Image DecodeMask(std::string_view bytes) {
  io::Image mask = io::DecodeImage(bytes, {.keeps_palette = true});
  if (HasOnlyGreys(mask.palette)) {
    for (uint8_t& value : mask.bytes) value = mask.palette[value][0];
    mask.palette.clear();
  }
  if (!mask.has_alpha()) return mask;
  // What is transparent is black, unless the drawing on it is.
  const bool black = ChannelUse(mask).only_grey == 0;
  const int64_t channels = mask.channels - 1;
  io::Image opaque(mask.height, mask.width, channels, mask.deep());
  opaque.step = mask.step;
  for (int64_t i = 0; i < mask.height * mask.width * channels; ++i) {
    const int64_t first = i / channels * mask.channels;
    float value = black ? io::Image::kWhite : mask.value(first + i % channels);
    if (mask.value(first + channels) == 0) value = 0;
    if (mask.deep()) {
      opaque.reals[i] = value;
    } else {
      opaque.bytes[i] = static_cast<uint8_t>(value);
    }
  }
  return opaque;
}

std::vector<MaskValue> ValuesInMask(const io::Image& mask) {
  std::map<std::pair<int32_t, int32_t>, MaskValue> found;
  ForEachRun(mask, [&](const MaskValue& run) {
    MaskValue& value =
        found.try_emplace({run.number, run.colour}, MaskValue{run.number, run.colour})
            .first->second;
    value.pixels += run.pixels;
    ++value.runs;
    Require(found.size() <= kMostMaskValues,
            "it has more than {} colours, and a mask has one for each class; save masks as PNG, "
            "without smoothing",
            kMostMaskValues);
  });
  std::vector<MaskValue> values;
  std::set<int32_t> colours;
  for (const auto& entry : found) colours.insert(values.emplace_back(entry.second).colour);
  // A palette that repeats a colour has not been filled in.
  for (MaskValue& value : values)
    value.colour = colours.size() < values.size() ? MaskValue::kNone : value.colour;
  return values;
}

void FitMaskConf(std::span<const std::vector<MaskValue>> masks, MaskProto& conf) {
  constexpr size_t kMostClasses = 256;
  if (!conf.value().empty()) return;
  std::vector<MaskValue> values;
  for (const std::vector<MaskValue>& own : masks)
    values.insert(values.end(), own.begin(), own.end());
  const bool by_colour =
      NeedsColours(values) || (!conf.ignore().empty() && conf.ignore(0).starts_with('#'));
  std::map<int32_t, MaskValue> pixels;
  for (const MaskValue& value : values) {
    MaskValue& total = pixels[by_colour ? value.colour : value.number];
    total.pixels += value.pixels;
    total.runs += value.runs;
  }
  Require(!pixels.contains(MaskValue::kNone), "some masks have colours, and others only numbers");
  if (!conf.has_threshold()) FitThreshold(masks, pixels, by_colour, conf);
  if (conf.has_threshold()) pixels = {{0, {}}, {kWhiteLevel, {}}};
  if (!by_colour && conf.ignore().empty() && IgnoresWhite(pixels)) conf.add_ignore("255");
  if (pixels.size() == 1) pixels.try_emplace(0);
  Require(pixels.size() > 1, "every pixel of its masks is 0, so there is nothing to find");
  Require(pixels.size() <= kMostClasses,
          "its masks have {} different values, and each is a class; save masks as PNG, without "
          "smoothing, or list the classes in mask_conf.value",
          pixels.size());
  for (const auto& entry : pixels) {
    const std::string name = SpellMaskCode(entry.first, by_colour && !conf.has_threshold());
    if (std::ranges::count(conf.ignore(), name, Lowered) == 0) conf.add_value(name);
  }
}

MaskCoding::MaskCoding(const MaskProto& conf)
    : by_colour_(!conf.value().empty() && conf.value(0).starts_with('#')),
      threshold_(conf.threshold()),
      names_(conf.value().begin(), conf.value().end()) {
  RequireField(conf.value_size() > 1 && conf.value_size() <= INT16_MAX, "mask_conf",
               "mask_conf needs a value for each of two or more classes, and has {}",
               conf.value_size());
  RequireField(!by_colour_ || !conf.has_threshold(), "mask_conf.threshold",
               "a threshold is for grey masks, and the values are colours");
  const auto add = [&](const char* field, const std::string& text, int16_t number) {
    const char* const end = text.data() + text.size();
    uint32_t code = 0;
    const bool spelled = by_colour_ ? text.size() == 7 && text.starts_with('#') : !text.empty();
    RequireField(
        spelled &&
            std::from_chars(text.data() + (by_colour_ ? 1 : 0), end, code, by_colour_ ? 16 : 10)
                    .ptr == end &&
            (by_colour_ || (text.size() <= 5 && code <= UINT16_MAX)),
        field, "\"{}\" is no {}", text,
        by_colour_ ? "colour such as \"#ff0000\", as the first value is"
                   : "number from 0 to 65535; the values are all numbers, or all colours");
    RequireField(classes_.emplace(code, number).second, field, "\"{}\" comes twice", text);
    return static_cast<int32_t>(code);
  };
  for (const std::string& text : conf.value())
    codes_.push_back(add("mask_conf.value", text, static_cast<int16_t>(codes_.size())));
  for (const std::string& text : conf.ignore()) add("mask_conf.ignore", text, ClassMap::kIgnored);
}

int16_t MaskCoding::ClassOf(const MaskValue& value) const {
  int32_t code = by_colour_ ? value.colour : value.number;
  if (threshold_ > 0) {
    if (code == MaskValue::kNone) code = value.colour >> 8 & kWhiteLevel;
    code = code >= threshold_ ? kWhiteLevel : 0;
  }
  const auto found = classes_.find(code);
  if (found != classes_.end()) return found->second;
  const bool colour = code == MaskValue::kNone ? !by_colour_ : by_colour_;
  Fail(
      "it has the value {}, and the classes are {}; to leave such pixels out, list it in "
      "mask_conf.ignore",
      SpellMaskCode(colour ? value.colour : value.number, colour), ListSome(names_));
}

ClassMap MaskCoding::Decode(const io::Image& mask) const {
  ClassMap map{{mask.height, mask.width}};
  map.classes.reserve(mask.height * mask.width);
  ForEachRun(mask, [&](const MaskValue& run) {
    map.classes.insert(map.classes.end(), run.pixels, ClassOf(run));
  });
  return map;
}

io::Image MaskCoding::Encode(const ClassMap& map) const {
  const bool wide = !by_colour_ && std::ranges::max(codes_) > kWhiteLevel;
  io::Image mask(map.size.height, map.size.width, by_colour_ ? 3 : 1, wide);
  for (size_t i = 0; i < mask.reals.size(); ++i)
    mask.reals[i] = static_cast<float>(codes_[map.classes[i]]) * io::Image::kWideStep;
  auto next = mask.bytes.begin();
  for (size_t i = 0; !wide && i < map.classes.size(); ++i) {
    for (int shift = by_colour_ ? 16 : 0; shift >= 0; shift -= 8)
      *next++ = static_cast<uint8_t>(codes_[map.classes[i]] >> shift);
  }
  return mask;
}

}  // namespace singa::data
