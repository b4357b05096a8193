#include <algorithm>
#include <atomic>

#include "core/check.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/formats/registered.h"
#include "data/image/framing.h"
#include "data/image/image_list.h"
#include "data/open_input.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/formats/image.h"
#include "io/memory_budget.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

class ImageDataset final : public Dataset {
 public:
  explicit ImageDataset(const LayerProto& input) : source_(input.store_conf().path()) {
    ImageList list = ListImages(source_, input.store_conf().encoding());
    images_ = std::move(list.images);
    info_ = {.source = source_,
             .shape = ShapeOf(input),
             .exact_shape = true,
             .lazy = true,
             .costly = true,
             .notices = list.notices};
    framing_ = std::make_unique<Framing>(input, info_.shape);
    DecodeAll(input);
    info_.size = std::ssize(images_);
    if (input.store_conf().has_label()) Label(input.store_conf(), list.from_folders);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    io::Image decoded;
    framing_->Frame(ImageAt(index, decoded)).Store(info_.dtype, sample);
  }

  Canvas ReadCanvas(int64_t index, const Shape& /*shape*/) const override {
    Canvas canvas = framing_->CanvasOf(sizes_[index]);
    canvas.cut = [this, index](const Window& window) {
      io::Image decoded;
      return framing_->Cut(ImageAt(index, decoded), window);
    };
    return canvas;
  }

  std::string Locate(int64_t index) const override {
    const ListedImage& image = images_[index];
    return image.line > 0 ? fmt::format("{}:{}: {}", source_, image.line, image.file.string())
                          : image.file.string();
  }

 private:
  std::vector<uint64_t> HashContents() const override { return file_hashes_; }

  Shape ShapeOf(const LayerProto& input) const {
    Shape shape = WrittenShape(input.store_conf());
    if (shape.rank() > 0) return shape;
    for (const ListedImage& image : images_) {
      try {
        const io::Image first = io::DecodeImage(io::ReadImageFile(image.file));
        return {3, first.height, first.width};
      } catch (const InputError&) {
        continue;  // DecodeAll says what is wrong with it.
      }
    }
    return {3, 1, 1};
  }

  io::Image Decode(int64_t index, uint64_t* file_hash = nullptr) const {
    const ListedImage& image = images_[index];
    Require(io::Exists(image.file), "{}: there is no such file", Locate(index));
    const std::string bytes = io::ReadImageFile(image.file);
    if (file_hash != nullptr) *file_hash = HashOf(std::as_bytes(std::span(bytes)));
    try {
      return framing_->Decode(bytes);
    } catch (const InputError& error) {
      Fail("{}: {}", Locate(index), error.what());
    }
  }

  const io::Image& ImageAt(int64_t index, io::Image& room) const {
    if (cache_[index].height > 0) return cache_[index];
    room = Decode(index);
    return room;
  }

  /// Finds the broken ones before training starts, and keeps as many of the others as there is room
  /// for.
  void DecodeAll(const LayerProto& input) {
    std::atomic<int64_t> room = static_cast<int64_t>(
        std::min(size_t{1 << 20} * input.image_conf().cache_mib(), io::MemoryLeft() / 4));
    std::vector<std::string> faults(images_.size());
    cache_.resize(images_.size());
    file_hashes_.resize(images_.size());
    sizes_.resize(images_.size());
    ParallelFor(std::ssize(images_), ThreadsOf(input.store_conf()), [&](int64_t index) {
      try {
        io::Image image = Decode(index, &file_hashes_[index]);
        const int64_t left = room -= static_cast<int64_t>(image.size_in_bytes());
        sizes_[index] = image.full;
        if (left >= 0) cache_[index] = std::move(image);
      } catch (const InputError& error) {
        faults[index] = error.what();
      }
    });
    size_t kept = 0;
    for (size_t i = 0; i < images_.size(); ++i) {
      if (!faults[i].empty()) continue;
      std::swap(images_[kept], images_[i]);
      file_hashes_[kept] = file_hashes_[i];
      sizes_[kept] = sizes_[i];
      std::swap(cache_[kept++], cache_[i]);
    }
    std::erase(faults, "");
    if (faults.empty()) return;
    const std::string report =
        fmt::format("{} of the {} images cannot be read", faults.size(), images_.size());
    Require(input.image_conf().skip_broken() && kept > 0,
            "{}; repair or remove them, or write image_conf {{ skip_broken: true }}{}", report,
            ListFaults(faults));
    info_.notices.push_back(report + ", and are left out" + ListFaults(faults));
    images_.resize(kept);
    cache_.resize(kept);
    file_hashes_.resize(kept);
  }

  void Label(const StoreProto& store, bool from_folders) {
    const auto unlabelled = std::ranges::find(images_, "", &ListedImage::label);
    if (std::ranges::count(images_, "", &ListedImage::label) == info_.size) return;
    if (unlabelled != images_.end()) {
      Fail("{}: it has no label, as the others do; {}", Locate(unlabelled - images_.begin()),
           from_folders ? "move it into the folder of its class" : "write one after its path");
    }
    std::vector<std::string_view> written;
    written.reserve(images_.size());
    for (const ListedImage& image : images_) written.emplace_back(image.label);
    const auto named = [&](std::string_view label) {
      return std::ranges::count(store.class_name(), label) > 0;
    };
    const auto number = [](const std::string& name) { return io::ParseNumber(name).has_value(); };
    if (!from_folders && !store.published_classes() && !std::ranges::all_of(written, named) &&
        std::ranges::none_of(store.class_name(), number) && LabelByNumbers(written))
      return;
    info_.labels = LabelsByName(written, store, [this](int64_t index) { return Locate(index); });
    NoteLookalikes(info_.labels.class_names, source_, info_.notices);
  }

  /// False unless each image has as many numbers for a label.
  bool LabelByNumbers(std::span<const std::string_view> written) {
    Labels labels{.source = source_};
    for (int64_t index = 0; index < info_.size; ++index) {
      const std::string_view text = written[index];
      int64_t count = 0;
      for (size_t at = 0, end = 0;
           (at = text.find_first_not_of("\t,; ", end)) != std::string_view::npos; ++count) {
        end = std::min(text.find_first_of("\t,; ", at), text.size());
        const std::optional<double> number = io::ParseNumber(text.substr(at, end - at));
        if (!number) return false;
        labels.values.push_back(static_cast<float>(*number));
      }
      if (index == 0 && count > 1) labels.shape = {count};
      Require(count == labels.shape.elements(),
              "{}: it has {} numbers for a label, and the first image has {}", Locate(index), count,
              labels.shape.elements());
    }
    info_.labels = std::move(labels);
    return true;
  }

  const std::string source_;
  std::vector<ListedImage> images_;
  std::unique_ptr<const Framing> framing_;
  std::vector<io::Image> cache_;  // Empty ones are decoded each time.
  std::vector<uint64_t> file_hashes_;
  std::vector<io::ImageSize> sizes_;
};

std::shared_ptr<Dataset> OpenImages(const LayerProto& input) {
  return std::make_shared<ImageDataset>(input);
}

std::shared_ptr<Dataset> OpenImageInput(LayerProto& input) {
  RequireFile("store_conf.path", input.store_conf().path());
  return WithShapeWritten(OpenImages(input), input);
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
