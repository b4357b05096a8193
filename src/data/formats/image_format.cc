#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/fields.h"
#include "data/formats/registered.h"
#include "data/image/channels.h"
#include "data/image/file_names.h"
#include "data/image/framing.h"
#include "data/image/image_check.h"
#include "data/image/image_labels.h"
#include "data/observer.h"
#include "data/open_input.h"
#include "data/table/table_rows.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/memory_budget.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

/// A picture is decoded when it is first read, and kept if there is room.
class ImageDataset final : public Dataset {
 public:
  /// Writes the values of the masks into an input that leaves them to its data.
  explicit ImageDataset(LayerProto& input)
      : list_(ListImages(input.store_conf().path(), ListOptions::Of(input))),
        skips_(input.image_conf().skip_broken()),
        room_(static_cast<int64_t>(
            std::min(size_t{1 << 20} * input.image_conf().cache_mib(), io::MemoryLeft() / 4))) {
    const bool labelled = input.store_conf().has_label();
    Require(!list_.has_masks || input.has_mask_conf() || !labelled,
            "{}: its labels are masks; write mask_conf {{}} in the input", list_.source);
    list_.has_masks = list_.has_masks && labelled;
    checked_ = CheckImages(list_, ThreadsOf(input.store_conf()));
    info_ = {.source = list_.source,
             .shape = ShapeOf(input),
             .exact_shape = true,
             .lazy = true,
             .costly = true,
             .remarks = list_.remarks,
             .notices = list_.notices};
    framing_ = std::make_unique<Framing>(input, info_.shape);
    if (list_.has_masks) CodeMasks(input);
    LeaveOutBroken(input.image_conf());
    pictures_.resize(checked_.size());
    masks_.resize(checked_.size());
    CutIntoTiles();
    if (std::ranges::any_of(checked_, [](const CheckedImage& each) { return each.picture.deep; }))
      info_.dtype = DType::kFloat32;
    if (labelled) info_.labels = coding_ ? LabelsOfMasks(input) : LabelsOfImages(list_, input);
    NoteLookalikes(info_.labels.class_names, list_.source, info_.notices);
    if (input.has_table_conf()) ReadOtherColumns(input);
    if (!columns_ && !list_.other_columns.empty())
      info_.remarks.push_back("these columns are not read: " +
                              ListSome(list_.other_columns, SIZE_MAX));
  }

  int64_t ReadField(int64_t index, size_t /*field*/, std::span<std::byte> values) const override {
    columns_->Read(index, As<float>(values));
    return 0;
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    const Canvas canvas = ReadCanvas(index, info_.shape);
    canvas.cut(canvas.centre).Store(info_.dtype, sample);
  }

  void ReadLabels(int64_t index, std::span<float> labels) const override {
    if (!coding_) {
      Dataset::ReadLabels(index, labels);
      return;
    }
    const Canvas canvas = ReadCanvas(index, info_.shape);
    canvas.cut_mask(canvas.centre, labels);
  }

  Canvas ReadCanvas(int64_t index, const Shape& shape) const override {
    const Tile& tile = tiles_[index];
    Canvas canvas = framing_->CanvasOf(checked_[tile.image].picture.size);
    if (framing_->tiles()) canvas = Dataset::ReadCanvas(index, shape);
    canvas.cut = [this, &tile](const Window& window) {
      return framing_->Cut(*PictureAt(tile.image), tile.InCanvas(window));
    };
    if (!coding_) return canvas;
    canvas.cut_mask = [this, &tile](const Window& window, std::span<float> labels) {
      framing_->Cut(*MaskAt(tile.image), checked_[tile.image].mask.size, tile.InCanvas(window),
                    labels);
    };
    return canvas;
  }

  std::string Locate(int64_t index) const override {
    return list_.Locate(list_.images[tiles_[index].image]);
  }

 private:
  /// One sample. Without tiles, each picture has one, at the origin.
  struct Tile {
    size_t image = 0;
    double top = 0, left = 0;

    Window InCanvas(const Window& window) const {
      return {top + window.top, left + window.left, window.height, window.width};
    }
  };

  /// The tiles of a picture have one hash, so that they stay on one side of a validation split.
  /// So do files with the same pixels, which all take the least of their hashes.
  std::vector<uint64_t> HashContents() const override {
    std::unordered_map<uint64_t, uint64_t> least;
    for (const CheckedImage& each : checked_) {
      uint64_t& hash = least.try_emplace(each.picture.pixel_hash, UINT64_MAX).first->second;
      hash = std::min(hash, each.picture.hash);
    }
    std::vector<uint64_t> hashes;
    hashes.reserve(tiles_.size());
    for (const Tile& tile : tiles_)
      hashes.push_back(least.at(checked_[tile.image].picture.pixel_hash));
    return hashes;
  }

  void ReadOtherColumns(LayerProto& input) {
    RequireField(list_.images.front().line > 0 && !framing_->tiles(), "table_conf",
                 "{}: it needs a table with a row for each picture, and with its other columns",
                 list_.source);
    std::vector<int64_t> lines;
    lines.reserve(list_.images.size());
    for (const ListedImage& image : list_.images) lines.push_back(image.line);
    columns_ = ReadColumnsBeside(*this, info_, lines, list_.other_columns, input);
  }

  Shape ShapeOf(const LayerProto& input) const {
    Shape shape = WrittenShape(input.store_conf());
    if (shape.rank() > 0) return shape;
    const auto first = std::ranges::find(checked_, "", &CheckedImage::fault);
    if (first == checked_.end()) return {3, 1, 1};
    return {3, first->picture.size.height, first->picture.size.width};
  }

  void CodeMasks(LayerProto& input) {
    std::vector<std::vector<MaskValue>> values;
    for (const CheckedImage& each : checked_) {
      if (each.fault.empty()) values.push_back(each.mask.values);
    }
    if (values.empty()) return;  // All are broken, which is said next.
    WithinField("mask_conf", list_.source + ": ",
                [&] { FitMaskConf(values, *input.mutable_mask_conf()); });
    coding_ = std::make_unique<MaskCoding>(input.mask_conf());
    std::vector<double> shares(input.mask_conf().value_size());
    double pixels = 0;
    for (size_t i = 0; i < checked_.size(); ++i) {
      Finding(list_.images[i].mask.string(), checked_[i], [&] {
        for (const MaskValue& value : checked_[i].mask.values) {
          const int16_t number = coding_->ClassOf(value);
          if (number >= 0) shares[number] += static_cast<double>(value.pixels);
          pixels += static_cast<double>(value.pixels);
        }
      });
    }
    const auto marks = [](const std::vector<MaskValue>& own) { return own.size() > 1; };
    Require(
        !input.mask_conf().has_threshold() || shares.back() > 0 ||
            std::ranges::none_of(values, marks),
        "{}: all that its masks mark is below the threshold of {}; set mask_conf.threshold to 1",
        list_.source, input.mask_conf().threshold());
    std::vector<std::string> classes;
    for (const std::string& value : input.mask_conf().value())
      classes.push_back(fmt::format("{} ({:.1f}%)", value, 100 * shares[classes.size()] / pixels));
    info_.remarks.push_back(
        fmt::format("the masks have {} classes: {}", classes.size(), ListSome(classes, 20)));
  }

  /// Makes an InputError of `check` the fault of a picture that has none yet.
  static void Finding(const std::string& where, CheckedImage& image,
                      const std::function<void()>& check) {
    try {
      if (image.fault.empty()) check();
    } catch (const InputError& error) {
      image.fault = fmt::format("{}: {}", where, error.what());
    }
  }

  void LeaveOutBroken(const ImageProto& conf) {
    std::vector<std::string> faults;
    std::set<std::string> lost;
    const size_t all = checked_.size();
    size_t kept = 0;
    for (size_t i = 0; i < all; ++i) {
      if (const std::optional<int> grey = checked_[i].picture.only_grey) {
        Finding(list_.Locate(list_.images[i]), checked_[i],
                [&] { RequireVisible(grey, info_.shape[0], conf.background()); });
      }
      if (checked_[i].fault.empty()) {
        std::swap(list_.images[kept], list_.images[i]);
        std::swap(checked_[kept++], checked_[i]);
      } else {
        faults.push_back(checked_[i].fault);
        lost.insert(list_.images[i].label);
      }
    }
    if (faults.empty()) return;
    std::string report = fmt::format("{} of the {} images cannot be read", faults.size(), all);
    Require(skips_ && kept > 0,
            "{}; repair or remove them, or write image_conf {{ skip_broken: true }}, which singa "
            "init does with --skip-broken{}",
            report, ListFaults(faults));
    list_.images.resize(kept);
    checked_.resize(kept);
    report += ", and are left out";
    for (const std::string& fault : faults) report += "\n  " + fault;
    info_.notices.push_back(report);
    for (const ListedImage& image : list_.images) lost.erase(image.label);
    for (const std::string& label : lost) {
      if (label.empty() || (!list_.from_folders && io::ParseNumber(label))) continue;
      info_.notices.push_back(fmt::format("{}: no picture of \"{}\" is left", list_.source, label));
    }
  }

  void CutIntoTiles() {
    for (size_t image = 0; image < checked_.size(); ++image) {
      const Canvas canvas = framing_->CanvasOf(checked_[image].picture.size);
      const bool tiled = framing_->tiles();
      for (int64_t top = 0; top < (tiled ? canvas.height : 1); top += info_.shape[1]) {
        for (int64_t left = 0; left < (tiled ? canvas.width : 1); left += info_.shape[2])
          tiles_.push_back({image, static_cast<double>(top), static_cast<double>(left)});
      }
    }
    info_.size = std::ssize(tiles_);
  }

  Labels LabelsOfMasks(const LayerProto& input) const {
    const auto& values = input.mask_conf().value();
    const auto& given = input.store_conf().class_name();
    RequireField(given.empty() || given.size() == values.size(), "store_conf.class_name",
                 "there are {} names for the {} classes of the masks", given.size(), values.size());
    const auto& names = given.empty() ? values : given;
    Labels labels{.shape = {info_.shape[1], info_.shape[2]},
                  .source = list_.source,
                  .class_names = {names.begin(), names.end()}};
    for (const Tile& tile : tiles_) labels.mask_hashes.push_back(checked_[tile.image].mask.hash);
    return labels;
  }

  std::shared_ptr<const io::Image> PictureAt(size_t image) const {
    return Cached(pictures_[image], list_.images[image].file, [&](std::string_view bytes) {
      io::Image picture = framing_->Decode(bytes);
      const size_t size = picture.size_in_bytes();
      return std::pair(std::move(picture), size);
    });
  }

  std::shared_ptr<const ClassMap> MaskAt(size_t image) const {
    return Cached(masks_[image], list_.images[image].mask, [&](std::string_view bytes) {
      ClassMap mask = framing_->Shrink(coding_->Decode(DecodeMask(bytes)));
      const size_t size = mask.classes.size() * sizeof(int16_t);
      return std::pair(std::move(mask), size);
    });
  }

  /// `decode` returns a value and its size in bytes.
  template <typename Value, typename Decode>
  std::shared_ptr<const Value> Cached(std::shared_ptr<const Value>& slot, const io::Path& file,
                                      const Decode& decode) const {
    if (const std::scoped_lock lock(mutex_); slot != nullptr) return slot;
    try {
      std::pair<Value, size_t> decoded;
      list_.Read(file, [&](std::string_view bytes) { decoded = decode(bytes); });
      auto& [value, size] = decoded;
      auto shared = std::make_shared<const Value>(std::move(value));
      const std::scoped_lock lock(mutex_);
      if (slot == nullptr && std::cmp_less_equal(size, room_)) {
        room_ -= static_cast<int64_t>(size);
        slot = shared;
      }
      return shared;
    } catch (const InputError& error) {
      Refuse(error.what());
    }
  }

  /// For a file that has broken since the check.
  [[noreturn]] void Refuse(const std::string& fault) const {
    if (!skips_) Fail("{}", fault);
    std::unique_lock lock(mutex_);
    const bool first = reported_.insert(fault).second;
    lock.unlock();
    if (first) CurrentDataObserver().on_notice(fault + "; another picture takes its place");
    Fail<SkippedSample>("{}", fault);
  }

  ImageList list_;
  std::vector<CheckedImage> checked_;
  const bool skips_;
  std::unique_ptr<const Framing> framing_;
  std::unique_ptr<const MaskCoding> coding_;  // Null without masks.
  std::vector<Tile> tiles_;
  std::unique_ptr<EncodedRows> columns_;

  mutable std::mutex mutex_;  // Guards what follows.
  mutable std::vector<std::shared_ptr<const io::Image>> pictures_;
  mutable std::vector<std::shared_ptr<const ClassMap>> masks_;
  mutable int64_t room_;
  mutable std::set<std::string> reported_;
};

std::shared_ptr<Dataset> OpenImageInput(LayerProto& input) {
  RequireFile("store_conf.path", input.store_conf().path());
  return WithShapeWritten(std::make_shared<ImageDataset>(input), input);
}

std::optional<std::string> RecogniseImage(const io::Path& data) {
  const bool image =
      !io::IsFolder(data) && (io::IsImage(io::StartOf(data)) || HasImageEnding(data));
  return image ? std::optional("") : std::nullopt;
}

}  // namespace

DataFormat ImageFormat() {
  return {
      .type = kImageInput,
      .content = Content::kImageFiles,
      .open = OpenImageInput,
      .label_hint = [](const LayerProto&) -> std::string {
        return "put its images in a folder for each class, or list them with labels";
      },
      .recognise = RecogniseImage,
      .claims = [](const StoreProto&) { return true; },  // Nothing tells a list from other text.
      .channel_order = [](const StoreProto&) { return std::optional(StoreProto::kRGB); },
      .depends_on_layer = true,
      .augmentable = true};
}

}  // namespace singa::data
