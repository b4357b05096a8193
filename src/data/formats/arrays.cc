// Samples and labels in NumPy's arrays.

#include <algorithm>
#include <optional>

#include "core/check.h"
#include "core/text.h"
#include "data/dataset.h"
#include "io/formats/npy.h"
#include "io/formats/zip.h"

namespace singa::data {
namespace {

/// The named arrays of an .npz file.
class Archive {
 public:
  explicit Archive(const std::shared_ptr<const io::InputFile>& file)
      : path_(file->path().string()), zip_(file) {
    constexpr std::string_view kSuffix = ".npy";
    for (const io::ZipFile::Member& member : zip_.members()) {
      if (!member.name.ends_with(kSuffix) || member.name.starts_with("__MACOSX/")) continue;
      const std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
      const std::string start = zip_.Peek(member, io::NpyHeader::kMostBytes);
      arrays_.push_back({name, &member, io::NpyHeader::Parse(start, SourceOf(name)).shape});
    }
    Require(!arrays_.empty(), "{}: this zip archive has no .npy file, and so is no .npz", path_);
  }

  std::string FindSamples() const {
    size_t most = 0;
    for (const Array& array : arrays_) most = std::max(most, array.shape.size());
    return Choose("samples", {"x", "X"},
                  [&](const Array& array) { return array.shape.size() == most; });
  }

  /// Empty if there are none.
  std::string FindLabels(const std::string& samples, int64_t rows) const {
    if (samples == "y" || samples == "Y") return {};
    return Choose("labels", {"y", "Y"}, [&](const Array& array) {
      return array.name != samples && !array.shape.empty() && array.shape[0] == rows;
    });
  }

  io::NpyArray Open(const std::string& name) const {
    const auto found = std::ranges::find(arrays_, name, &Array::name);
    if (found == arrays_.end()) {
      Fail("{}: it has no array \"{}\"; {}", path_, name,
           Suggest(name, NamesOf([](const Array&) { return true; })));
    }
    return {zip_.Open(*found->member), SourceOf(name)};
  }

 private:
  struct Array {
    std::string name;
    const io::ZipFile::Member* member;
    std::vector<int64_t> shape;
  };

  std::string SourceOf(const std::string& name) const { return fmt::format("{}[{}]", path_, name); }

  template <typename Suits>
  std::vector<std::string> NamesOf(const Suits& suits) const {
    std::vector<std::string> names;
    for (const Array& array : arrays_) {
      if (suits(array)) names.push_back(array.name);
    }
    return names;
  }

  /// The array with a customary name, or else the one that suits, if any does.
  template <typename Suits>
  std::string Choose(std::string_view field, std::initializer_list<std::string> customary,
                     const Suits& suits) const {
    for (const std::string& name : customary) {
      if (std::ranges::count(arrays_, name, &Array::name) > 0) return name;
    }
    const std::vector<std::string> names = NamesOf(suits);
    if (names.empty()) return {};
    Require(names.size() == 1,
            "{0}: the {1} could be any of {2}; name them, as in array_conf {{ {1}: \"{3}\" }}",
            path_, field, ListSome(names), names.front());
    return names.front();
  }

  std::string path_;
  io::ZipFile zip_;
  std::vector<Array> arrays_;
};

io::NpyArray OpenNpy(const std::shared_ptr<const io::InputFile>& file) {
  Require(!io::IsZip(*file), "{}: this is an .npz, and the labels must be one .npy array",
          file->path().string());
  return {io::ByteRange(file, 0, file->size()), file->path().string()};
}

/// Whether a sample is an image [height, width, channels]. The job's shape decides where it can.
bool HasChannelsLast(const Shape& stored, const Shape& written) {
  const auto channels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (stored.rank() != 3 || !channels(stored[2]) || stored == written) return false;
  return !channels(stored[0]) || written == Shape{stored[2], stored[0], stored[1]};
}

class ArrayDataset final : public Dataset {
 public:
  ArrayDataset(io::NpyArray samples, const std::optional<io::NpyArray>& labels,
               const Shape& written)
      : samples_(std::move(samples)) {
    if (const Shape stored = samples_.row_shape(); HasChannelsLast(stored, written)) {
      samples_.MoveLastAxisFirst();
      info_.remarks.push_back(fmt::format("the samples {} are taken for images, and given as {}",
                                          stored, samples_.row_shape()));
    }
    info_.source = samples_.source();
    info_.size = samples_.rows();
    info_.shape = samples_.row_shape();
    info_.dtype = samples_.dtype();
    if (!labels) return;
    Require(labels->rows() == info_.size, "{}: it has {} labels, but {} has {} samples",
            labels->source(), labels->rows(), info_.source, info_.size);
    info_.labels = {labels->ToFloats(), labels->row_shape(), labels->source()};
    if (info_.labels.shape == Shape{1}) info_.labels.shape = {};  // As Keras keeps classes.
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    samples_.ReadRow(index, sample);
  }

 private:
  io::NpyArray samples_;
};

}  // namespace

std::shared_ptr<Dataset> OpenArrays(const ArraySource& source) {
  const auto file = std::make_shared<const io::InputFile>(source.path);
  Require(source.label_path.empty() || source.labels.empty(),
          "{}: label_path and array_conf.labels both name its labels; remove one of them",
          source.path.string());
  std::optional<io::NpyArray> labels;
  if (source.with_labels && !source.label_path.empty())
    labels = OpenNpy(std::make_shared<const io::InputFile>(source.label_path));
  // The names are passed over here, as a model that was trained on an .npz may be given an .npy.
  if (!io::IsZip(*file)) return std::make_shared<ArrayDataset>(OpenNpy(file), labels, source.shape);

  const Archive archive(file);
  const std::string name = source.samples.empty() ? archive.FindSamples() : source.samples;
  io::NpyArray samples = archive.Open(name);
  if (source.with_labels && !labels) {
    const std::string other =
        source.labels.empty() ? archive.FindLabels(name, samples.rows()) : source.labels;
    if (!other.empty()) labels = archive.Open(other);
  }
  return std::make_shared<ArrayDataset>(std::move(samples), labels, source.shape);
}

}  // namespace singa::data
