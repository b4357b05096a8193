#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/image/file_names.h"
#include "data/image/image_check.h"
#include "data/image/image_folder.h"
#include "data/user_data.h"
#include "tools/init/data_layout.h"
#include "tools/init/label_survey.h"
#include "tools/init/recipe.h"
#include "tools/init/table/table_survey.h"

namespace singa::init {
namespace {

data::ImageList ListFor(const LayerProto& input) {
  try {
    return data::ListImages(input.store_conf().path(), data::ListOptions::Of(input));
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    if (!message.ends_with("list names no pictures")) throw;
    Fail("{}; for a table, name the column to predict with --target", message);
  }
}

bool HasOnlyMarks(const data::ImageList& list) {
  return std::ranges::all_of(list.images, [](const data::ListedImage& image) {
    return std::ranges::all_of(data::SplitTags(image.label, "\t"),
                               [](std::string_view cell) { return cell == "0" || cell == "1"; });
  });
}

/// A column that happens to be named "label" or "target" may be one of many of 0 and 1.
void ChooseColumns(LayerProto& input, data::ImageList& list) {
  if (!input.image_conf().target().empty()) return;
  if (list.label_columns.size() == 1 && list.other_columns.size() > 1 && HasOnlyMarks(list)) {
    data::ListOptions options = data::ListOptions::Of(input);
    options.targets = list.label_columns;
    std::ranges::copy(list.other_columns, std::back_inserter(options.targets));
    if (data::ImageList all = data::ListImages(list.source, options); HasOnlyMarks(all)) {
      list = std::move(all);
      list.label_columns = options.targets;
    }
  }
  if (list.label_columns.size() > 1)
    input.mutable_image_conf()->mutable_target()->Add(list.label_columns.begin(),
                                                      list.label_columns.end());
}

void FindTags(const data::ImageList& list, const std::string& task, Survey& survey) {
  if (list.from_folders || list.label_columns.size() > 1 ||
      (!task.empty() && task != "multi-label"))
    return;
  std::set<std::string_view> cells;
  std::set<size_t> lengths;
  bool numbers = true;
  for (const data::ListedImage& image : list.images) {
    if (image.label.empty()) continue;
    cells.insert(image.label);
    lengths.insert(data::SplitTags(image.label, "\t,; ").size());
    numbers = numbers && image.label.find_first_not_of("0123456789.eE+-\t,; ") == std::string::npos;
  }
  if (cells.empty() || (numbers && lengths.size() == 1)) return;
  const std::string separator = TagSeparatorOf(cells, !task.empty(), true);
  if (separator.empty()) return;
  survey.inputs.front().mutable_image_conf()->set_tag_separator(separator);
  survey.findings.push_back(
      fmt::format("each picture has a list of any number of labels{}",
                  task.empty() ? "; --task classes takes each list for one class" : ""));
}

/// Stops at what a job would read without complaint, and get wrong.
void SurveyRows(const data::ImageList& list, const InitOptions& options, Survey& survey) {
  for (const std::string& column : list.other_columns) {
    const std::string name = Lowered(column);
    Require(
        (name != "split" && name != "set" && name != "subset" && name != "partition") ||
            std::ranges::count(options.ignore, name, Lowered) > 0,
        "{}: \"{}\" seems to say which rows are for training; save the parts as train.csv, val.csv "
        "and test.csv, and give their folder to --data, or train on all rows with --ignore {}",
        list.source, column, column);
  }
  std::map<io::Path, std::string_view> labels;
  std::set<io::Path> folders;
  size_t conflicts = 0;
  for (const data::ListedImage& image : list.images) {
    conflicts += labels.emplace(image.file, image.label).first->second != image.label ? 1 : 0;
    labels.emplace(image.mask, "");
    if (list.tree->IsFile(image.file)) folders.insert(image.file.parent_path());
  }
  Require(
      10 * conflicts <= list.images.size(),
      "{}: {} rows give a picture another label than an earlier row; for several labels, write one "
      "row for each picture, with its labels between | signs",
      list.source, conflicts);
  std::vector<std::string> unlisted;
  for (const io::Path& folder : folders) {
    for (const io::Path& entry : list.tree->EntriesOf(folder.empty() ? "." : folder)) {
      const io::Path file = folder / entry.filename();
      if (data::HasImageEnding(file) && !data::IsClutter(file) && !labels.contains(file))
        unlisted.push_back(file);
    }
  }
  if (!unlisted.empty())
    survey.findings.push_back(
        fmt::format("{} has no row for {}", list.source, ListSome(unlisted, 3)));
}

/// Its area is the median, and its proportions are the mean of the middle four fifths, so that a
/// mix of upright and lying photos gives about a square.
Shape TypicalShapeOf(std::span<const data::CheckedImage> checked, Survey::Pictures& pictures) {
  std::vector<double> areas;
  std::vector<double> ratios;
  bool colour = false;
  bool band = false;
  for (const auto& [facts, mask, fault] : checked) {
    if (!fault.empty()) continue;
    const auto [height, width] = facts.size;
    pictures.one_size = pictures.one_size && (areas.empty() || facts.size == pictures.largest);
    pictures.largest = {std::max(height, pictures.largest.height),
                        std::max(width, pictures.largest.width)};
    pictures.deep = pictures.deep || facts.deep;
    pictures.transparent = pictures.transparent || facts.transparent;
    colour = colour || facts.colour;
    band = band || facts.extra_band;
    areas.push_back(static_cast<double>(height * width));
    ratios.push_back(std::log(static_cast<double>(width) / static_cast<double>(height)));
  }
  if (areas.empty()) return {3, 1, 1};  // Opening them says what is wrong.
  std::ranges::sort(areas);
  std::ranges::sort(ratios);
  const auto middle =
      std::span(ratios).subspan(ratios.size() / 10, ratios.size() - 2 * (ratios.size() / 10));
  const double ratio = std::exp(std::accumulate(middle.begin(), middle.end(), 0.0) /
                                static_cast<double>(middle.size()));
  const auto side = [&](double factor) {
    return std::max<int64_t>(1, std::llround(std::sqrt(areas[areas.size() / 2] * factor)));
  };
  return {(colour ? 3 : 1) + (pictures.transparent || band ? 1 : 0), side(1 / ratio), side(ratio)};
}

/// Values that blur or outline the regions are no objects, so it goes by the fitted classes.
double ObjectWidthOf(std::span<const std::vector<data::MaskValue>> masks, MaskProto conf) {
  try {
    data::FitMaskConf(masks, conf);
    const data::MaskCoding coding(conf);
    std::map<int16_t, std::pair<double, double>> sums;
    for (const data::MaskValue& value : masks | std::views::join) {
      auto& [pixels, runs] = sums[coding.ClassOf(value)];
      pixels += static_cast<double>(value.pixels);
      if (conf.threshold() <= 1 || value.pixels >= 4 * value.runs)
        runs += static_cast<double>(value.runs);
    }
    sums.erase(data::ClassMap::kIgnored);
    double width = INFINITY;
    for (const auto& [number, sum] : sums)
      width = std::min(width, sum.first / std::max(sum.second, 1.0));
    return width;
  } catch (const InputError&) {
    return 1;  // Opening them says what is wrong.
  }
}

/// Instance masks get two classes, the objects and the background.
void SurveyMasks(std::span<const data::CheckedImage> checked, const std::string& source,
                 bool of_classes, Survey& survey) {
  std::vector<std::vector<data::MaskValue>> masks;
  masks.reserve(checked.size());
  for (const data::CheckedImage& each : checked) masks.push_back(each.mask.values);
  const bool by_colour = std::ranges::count(masks | std::views::join, data::MaskValue::kNone,
                                            &data::MaskValue::number) > 0;
  MaskProto& conf = *survey.inputs.front().mutable_mask_conf();
  survey.pictures.instances = !of_classes && NumberObjects(masks, by_colour);
  Require(!survey.pictures.instances || !by_colour,
          "{}: its masks seem to give each object a colour of its own; save them in black and "
          "white, or say --categorical masks if each colour is a class",
          source);
  if (survey.pictures.instances) conf.set_threshold(1);
  survey.pictures.object_width = ObjectWidthOf(masks, conf);
}

}  // namespace

int64_t SurveyImages(const InitOptions& options, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  for (const std::string& target : options.targets) input.mutable_image_conf()->add_target(target);
  if (options.skip_broken) input.mutable_image_conf()->set_skip_broken(true);
  data::ImageList list = ListFor(input);
  if (list.images.front().line > 0) SurveyRows(list, options, survey);
  if (list.has_masks) {
    Require(options.task.empty() || options.task == "masks",
            "{}: its labels are masks, and --task is {}", list.source, options.task);
    input.mutable_mask_conf();
  } else {
    ChooseColumns(input, list);
    FindTags(list, options.task, survey);
  }
  const bool splits = !options.group.empty() || !options.time.empty();
  const bool tells = options.targets.empty()
                         ? std::ranges::any_of(list.other_columns, MayNameGroups)
                         : !list.other_columns.empty();
  if (splits || (!list.has_masks && tells))
    SurveyColumnsBeside(options, list.other_columns, list.label_columns, survey);
  const std::vector<data::CheckedImage> checked =
      data::CheckImages(list, data::ThreadsOf(input.store_conf()));
  survey.shape = TypicalShapeOf(checked, survey.pictures);
  if (list.has_masks)
    SurveyMasks(checked, list.source, std::ranges::count(options.categorical, kMasksAsClasses) > 0,
                survey);
  if (survey.pictures.deep)
    survey.findings.emplace_back("the pictures have more than 8 bits, and keep them");
  return std::ssize(list.images);
}

LayerProto ProbeOfImages(Survey& survey, bool pretrained) {
  constexpr int64_t kSmallSide = 32;
  if (survey.masks()) FrameMasks(survey, pretrained);
  LayerProto probe = survey.inputs.front();
  probe.mutable_image_conf()->set_cache_mib(64);
  if (survey.masks()) {
    SetShape(probe, survey.shape);
    return probe;
  }
  SetShape(probe, InProportion(survey, survey.shape[0], std::min(SideOf(survey), kSmallSide), 1));
  probe.mutable_image_conf()->set_stretch(true);
  return probe;
}

void DescribeMasks(Survey& survey) {
  const MaskProto& conf = survey.inputs.front().mask_conf();
  if (survey.pictures.instances)
    survey.findings.emplace_back(
        "the masks give each object its own number, so all objects are one class; --categorical "
        "masks takes each number for a class");
  if (conf.has_threshold() && !survey.pictures.instances)
    survey.findings.push_back(fmt::format(
        "the masks have two classes in more than two levels, and are cut at {}", conf.threshold()));
  if (!conf.ignore().empty())
    survey.findings.push_back(
        fmt::format("pixels of the value {} are ignored; if that is a class, move it from `ignore` "
                    "to `value`, and give the head one more filter",
                    conf.ignore(0)));
  survey.findings.push_back(
      conf.has_tile_scale()
          ? fmt::format("pictures are scaled by {:g}, and larger ones are cut into tiles",
                        conf.tile_scale())
          : "each picture is scaled to fit the net whole");
}

bool HasMasks(const LayerProto& input) {
  const io::FileTree tree;
  const io::Path path = input.store_conf().path();
  if (tree.IsFolder(path)) return data::HasMaskFolders(tree, path);
  return data::ListImages(path,
                          {data::ListOptions::Wanted::kPictures, input.store_conf().encoding()})
      .has_masks;
}

}  // namespace singa::init
