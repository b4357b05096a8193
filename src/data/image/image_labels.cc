#include "data/image/image_labels.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "data/class_names.h"
#include "data/hold_out.h"
#include "io/formats/delimited_text.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

/// Returns nothing unless each picture has only numbers for a label.
std::optional<Labels> LabelsByNumbers(const ImageList& list) {
  const bool columns = list.label_columns.size() > 1;
  Labels labels{.source = list.source};
  if (columns) labels.shape = {std::ssize(list.label_columns)};
  for (const ListedImage& image : list.images) {
    const std::vector<std::string_view> cells = SplitTags(image.label, columns ? "\t" : "\t,; ");
    for (const std::string_view cell : cells) {
      const std::optional<double> number = io::ParseNumber(cell);
      Require(number || !columns,
              "{}: \"{:.40}\" is no number, as labels in several columns must be",
              list.Locate(image), cell);
      if (!number) return std::nullopt;
      labels.values.push_back(static_cast<float>(*number));
    }
    if (!columns && &image == &list.images.front() && cells.size() > 1)
      labels.shape = {std::ssize(cells)};
    Require(std::ssize(cells) == labels.shape.elements(),
            "{}: it has {} numbers for a label, and the {} {}", list.Locate(image), cells.size(),
            columns ? "columns are" : "first image has", labels.shape.elements());
  }
  return labels;
}

/// As product numbers are. A float would take neighbours for one.
bool AreLongCodes(std::span<const std::string_view> written) {
  constexpr size_t kExactDigits = 7;
  const auto is_code = [](std::string_view label) {
    return label.size() > kExactDigits &&
           label.find_first_not_of("0123456789") == std::string_view::npos;
  };
  return std::ranges::all_of(written, is_code) &&
         !AreQuantities(std::ssize(std::set(written.begin(), written.end())), std::ssize(written));
}

}  // namespace

Labels LabelsOfImages(const ImageList& list, const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  const auto& images = list.images;
  if (!list.has_labels()) return {};
  std::vector<std::string_view> written;
  written.reserve(images.size());
  for (const ListedImage& image : images) written.emplace_back(image.label);
  const auto locate = [&](int64_t index) { return list.Locate(images[index]); };
  if (input.image_conf().has_tag_separator())
    return LabelsByTags(written, input.image_conf().tag_separator(), store, locate);

  if (const auto bare = std::ranges::find(images, "", &ListedImage::label); bare != images.end()) {
    Fail("{}: it has no label, as the others do; {}", list.Locate(*bare),
         list.from_folders ? "move it into the folder of its class" : "write one after its path");
  }
  const auto named = [&](std::string_view label) {
    return std::ranges::count(store.class_name(), label) > 0;
  };
  const auto number = [](const std::string& name) { return io::ParseNumber(name).has_value(); };
  if (list.label_columns.size() > 1 ||
      (!list.from_folders && !store.published_classes() && !std::ranges::all_of(written, named) &&
       std::ranges::none_of(store.class_name(), number) &&
       (!store.target_scale().empty() || !AreLongCodes(written)))) {
    if (std::optional<Labels> labels = LabelsByNumbers(list)) {
      // Some data sets mark an absent label with -1.
      if (input.image_conf().target_size() > 1 &&
          std::ranges::all_of(labels->values, [](float mark) { return mark == 1 || mark == -1; }))
        std::ranges::replace(labels->values, -1.0F, 0.0F);
      return *std::move(labels);
    }
  }
  return LabelsByName(written, store, locate);
}

}  // namespace singa::data
