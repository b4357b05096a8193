// Samples and labels in NumPy's arrays.

#include <algorithm>
#include <iterator>
#include <optional>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/dataset.h"
#include "data/fields.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/formats/npy.h"
#include "io/formats/zip.h"
#include "io/memory/memory_data.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

struct ArrayLabels {
  Labels labels;
  int64_t rows;
};

ArrayLabels LabelsOf(const io::NpyArray& array) {
  array.RequireFloatsSuffice();
  const Shape shape = array.row_shape() == Shape{1} ? Shape() : array.row_shape();  // As in Keras.
  return {{array.ToFloats(), shape, array.source()}, array.rows()};
}

bool HasCodesForClasses(const StoreProto& store) {
  return !store.class_name().empty() &&
         std::ranges::all_of(store.class_name(), [](const std::string& name) {
           return io::ParseNumber(name).has_value();
         });
}

/// The named arrays of an .npz file, or of a program.
class Archive {
 public:
  explicit Archive(const std::shared_ptr<const io::InputFile>& file)
      : path_(file->path().string()), zip_(std::make_unique<io::ZipFile>(file)) {
    constexpr std::string_view kSuffix = ".npy";
    for (const io::ZipFile::Member& member : zip_->members()) {
      if (!member.name.ends_with(kSuffix) || member.name.starts_with("__MACOSX/")) continue;
      const std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
      const std::string start = zip_->Peek(member, io::NpyHeader::kMostBytes);
      arrays_.push_back(
          {name, &member, nullptr, io::NpyHeader::Parse(start, SourceOf(name)).shape});
    }
    Require(!arrays_.empty(), "{}: this zip archive has no .npy file, and so is no .npz", path_);
  }

  /// It must hold arrays, and outlive this.
  explicit Archive(const io::MemoryData& data) : path_(data.source()) {
    for (const io::MemoryArray& array : std::get<io::MemoryArrays>(data.content))
      arrays_.push_back({array.name, nullptr, &array, array.shape});
  }

  std::string FindSamples() const {
    size_t most = 0;
    for (const Array& array : arrays_) most = std::max(most, array.shape.size());
    return Choose("samples", {"x", "X"},
                  [&](const Array& array) { return array.shape.size() == most; });
  }

  /// Beside fields, only a customary name shows what an array is for. Returns that, or nothing.
  std::string FindBesideFields(std::initializer_list<std::string> customary) const {
    return Choose("", customary, [](const Array&) { return false; });
  }

  /// Opens an array that is then no longer a candidate for the samples or the labels.
  io::NpyArray TakeField(const std::string& name) {
    io::NpyArray array = Open(name);
    fields_.push_back(name);
    return array;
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
    if (found->in_memory != nullptr) return {*found->in_memory, SourceOf(name)};
    return {zip_->Open(*found->member), SourceOf(name)};
  }

  /// A program's labels may be the names of classes, also if those are numbers.
  ArrayLabels OpenLabels(const std::string& name, const StoreProto& store) const {
    const auto found = std::ranges::find(arrays_, name, &Array::name);
    if (found == arrays_.end() || found->in_memory == nullptr) return LabelsOf(Open(name));
    std::vector<std::string> codes;
    if (!io::HoldsText(found->in_memory->type)) {
      ArrayLabels numbers = LabelsOf(Open(name));
      if (numbers.labels.shape.rank() > 0 || !HasCodesForClasses(store)) return numbers;
      for (const float code : numbers.labels.values) codes.push_back(fmt::format("{}", code));
    }
    const auto texts = codes.empty() ? found->in_memory->Texts()
                                     : std::vector<std::string_view>(codes.begin(), codes.end());
    const auto locate = [&](int64_t row) { return fmt::format("{}:{}", SourceOf(name), row + 1); };
    const auto missing = std::ranges::find_if(texts, &std::string_view::empty);
    Require(missing == texts.end(), "{}: this label is missing", locate(missing - texts.begin()));
    Labels labels = LabelsByName(texts, store, locate);
    labels.source = SourceOf(name);
    return {std::move(labels), std::ssize(texts)};
  }

 private:
  struct Array {
    std::string name;
    const io::ZipFile::Member* member;  ///< One of these two is null.
    const io::MemoryArray* in_memory;
    std::vector<int64_t> shape;
  };

  std::string SourceOf(const std::string& name) const { return fmt::format("{}[{}]", path_, name); }

  template <typename Suits>
  std::vector<std::string> NamesOf(const Suits& suits) const {
    std::vector<std::string> names;
    for (const Array& array : arrays_) {
      if (suits(array) && std::ranges::count(fields_, array.name) == 0) names.push_back(array.name);
    }
    return names;
  }

  /// The array with a customary name, or else the one that suits, if any does.
  template <typename Suits>
  std::string Choose(std::string_view field, std::initializer_list<std::string> customary,
                     const Suits& suits) const {
    for (const std::string& name : customary) {
      const bool taken = std::ranges::count(fields_, name) > 0;
      if (!taken && std::ranges::count(arrays_, name, &Array::name) > 0) return name;
    }
    const std::vector<std::string> names = NamesOf(suits);
    if (names.empty()) return {};
    Require(names.size() == 1,
            "{0}: the {1} could be any of {2}; name them, as in array_conf {{ {1}: \"{3}\" }}",
            path_, field, ListSome(names), names.front());
    return names.front();
  }

  std::string path_;
  std::unique_ptr<io::ZipFile> zip_;
  std::vector<Array> arrays_;
  std::vector<std::string> fields_;
};

io::NpyArray OpenNpy(const std::shared_ptr<const io::InputFile>& file) {
  Require(!io::IsZip(*file), "{}: this is an .npz, and the labels must be one .npy array",
          file->path().string());
  return {io::ByteRange(file, 0, file->size()), file->path().string()};
}

/// Returns the array of an .npy file, or a program's one array without a name. Without a file,
/// there must be arrays in memory.
std::optional<io::NpyArray> OpenLoneArray(const std::shared_ptr<const io::InputFile>& file,
                                          const io::MemoryData* held) {
  if (file) return io::IsZip(*file) ? std::nullopt : std::optional(OpenNpy(file));
  const auto& arrays = std::get<io::MemoryArrays>(held->content);
  if (!arrays.front().name.empty()) return std::nullopt;
  return io::NpyArray(arrays.front(), "the array");
}

/// Whether a sample is an image [height, width, channels]. The job's shape decides where it can.
bool HasChannelsLast(const Shape& stored, const Shape& written) {
  const auto channels = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (stored.rank() != 3 || stored == written) return false;
  return (channels(stored[2]) && !channels(stored[0])) ||
         written == Shape{stored[2], stored[0], stored[1]};
}

/// Reals stay in their file, and integers are held.
class ArrayField {
 public:
  ArrayField(io::NpyArray array, FieldSpec spec)
      : array_(std::move(array)), spec_(std::move(spec)) {
    Require(!spec_.varies || array_.row_shape().rank() > 0,
            "{}: it needs an axis of positions after that of the rows", array_.source());
    if (spec_.integer) {
      io::RequireMemory(array_.source(),
                        2 * sizeof(int64_t) * array_.rows() * array_.row_shape().elements());
      integers_ = array_.ToIntegers();
    } else if (!spec_.varies && HasChannelsLast(array_.row_shape(), spec_.shape)) {
      array_.MoveLastAxisFirst();
    }
    if (!spec_.integer) array_.RequireFloatsSuffice();
    spec_.shape = array_.row_shape();
    spec_.shape = WithFeatures(spec_);
  }

  const io::NpyArray& array() const { return array_; }
  const FieldSpec& spec() const { return spec_; }

  void Read(int64_t row, std::span<std::byte> bytes) const {
    const int64_t width = spec_.shape.elements();
    if (spec_.integer) {
      std::copy_n(integers_.begin() + row * width, width, As<int64_t>(bytes).begin());
      return;
    }
    array_.ReadRow(row, bytes);
    // Going backwards, each float covers only bytes that have been widened.
    for (int64_t i = width; array_.dtype() == DType::kUInt8 && i-- > 0;)
      As<float>(bytes)[i] = std::to_integer<uint8_t>(bytes[i]);
  }

 private:
  io::NpyArray array_;
  FieldSpec spec_;
  std::vector<int64_t> integers_;
};

class ArrayDataset final : public Dataset {
 public:
  /// It needs samples, fields, or both.
  ArrayDataset(std::optional<io::NpyArray> samples, std::optional<ArrayLabels> labels,
               const Shape& written, std::vector<ArrayField> fields = {})
      : samples_(std::move(samples)), fields_(std::move(fields)) {
    if (samples_ && HasChannelsLast(samples_->row_shape(), written)) {
      const Shape stored = samples_->row_shape();
      samples_->MoveLastAxisFirst();
      info_.remarks.push_back(fmt::format("the samples {} are taken for images, and given as {}",
                                          stored, samples_->row_shape()));
    }
    if (samples_) samples_->RequireFloatsSuffice();
    const io::NpyArray& first = samples_ ? *samples_ : fields_.front().array();
    info_.source = first.source();
    info_.size = first.rows();
    info_.shape = samples_ ? first.row_shape() : Shape{1};
    info_.dtype = samples_ ? first.dtype() : DType::kFloat32;
    info_.only_fields = !samples_;
    info_.labels.source = info_.source;
    for (const ArrayField& field : fields_) {
      Require(field.array().rows() == info_.size, "{}: it has {} rows, but {} has {}",
              field.array().source(), field.array().rows(), info_.source, info_.size);
      info_.fields.push_back(field.spec());
    }
    if (!labels) return;
    Require(labels->rows == info_.size, "{}: it has {} labels, but {} has {} samples",
            labels->labels.source, labels->rows, info_.source, info_.size);
    info_.labels = std::move(labels->labels);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    if (samples_) {
      samples_->ReadRow(index, sample);
    } else {
      std::ranges::fill(sample, std::byte{0});
    }
  }

  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const override {
    fields_[field].Read(index, values);
    return info_.fields[field].varies ? info_.fields[field].shape[0] : 0;
  }

 private:
  std::optional<io::NpyArray> samples_;
  std::vector<ArrayField> fields_;
};

std::shared_ptr<Dataset> OpenArrayInput(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireFile("store_conf.path", store.path());
  if (store.has_label_path()) RequireFile("store_conf.label_path", store.label_path());
  ArraySource source{store.path(),
                     store.label_path(),
                     input.array_conf().samples(),
                     input.array_conf().labels(),
                     store.has_label(),
                     WrittenShape(store)};
  for (const FieldProto& field : store.field()) {
    Require(!field.varies() || field.unpadded(),
            "{}[{}]: the rows of an array all have one length; keep the real lengths in another",
            store.path(), field.name());
  }
  std::ranges::transform(store.field(), std::back_inserter(source.fields), SpecOf);
  source.with_samples = store.has_samples();
  source.store = &store;
  return OpenArrays(source);
}

std::string HintAtLabelArray(const LayerProto& input) {
  return input.store_conf().field().empty() ? HintAtLabelFile(input)
                                            : "name their array in array_conf.labels";
}

std::optional<std::string> RecogniseArrays(const io::Path& data) {
  const std::string start = io::IsFolder(data) ? "" : io::StartOf(data);
  const bool arrays = start.starts_with("\x93NUMPY") ||
                      (start.starts_with("PK\x03\x04") && data.extension() == ".npz");
  return arrays ? std::optional("") : std::nullopt;
}

}  // namespace

std::shared_ptr<Dataset> OpenArrays(const ArraySource& source) {
  const std::shared_ptr<const io::MemoryData> held = io::FindInMemory(source.path);
  const auto file =
      held && !held->has_rows() ? nullptr : std::make_shared<const io::InputFile>(source.path);
  Require(source.label_path.empty() || source.labels.empty(),
          "{}: label_path and array_conf.labels both name its labels; remove one of them",
          source.path.string());
  std::optional<ArrayLabels> labels;
  if (source.with_labels && !source.label_path.empty())
    labels = LabelsOf(OpenNpy(std::make_shared<const io::InputFile>(source.label_path)));
  // The names are passed over here, as a model that was trained on an .npz may be given an .npy.
  if (const std::optional<io::NpyArray> only = OpenLoneArray(file, held.get())) {
    if (source.with_samples || source.fields.size() != 1)
      return std::make_shared<ArrayDataset>(only, std::move(labels), source.shape);
    return std::make_shared<ArrayDataset>(std::nullopt, std::move(labels), source.shape,
                                          std::vector{ArrayField(*only, source.fields.front())});
  }

  Archive archive = file ? Archive(file) : Archive(*held);
  std::vector<ArrayField> fields;
  fields.reserve(source.fields.size());
  for (const FieldSpec& field : source.fields)
    fields.emplace_back(archive.TakeField(field.name), field);
  const bool alone = fields.empty();
  std::string name = source.samples;
  if (name.empty()) name = alone ? archive.FindSamples() : archive.FindBesideFields({"x", "X"});
  std::optional<io::NpyArray> samples;
  if (alone || (source.with_samples && !name.empty())) samples = archive.Open(name);
  if (source.with_labels && !labels) {
    std::string other = source.labels;
    if (other.empty())
      other = alone && samples ? archive.FindLabels(name, samples->rows())
                               : archive.FindBesideFields({"y", "Y", "label", "labels", "target"});
    if (!other.empty())
      labels =
          archive.OpenLabels(other, source.store ? *source.store : StoreProto::default_instance());
  }
  return std::make_shared<ArrayDataset>(std::move(samples), std::move(labels), source.shape,
                                        std::move(fields));
}

DataFormat ArrayFormat() {
  return {.type = kArrayInput,
          .open = OpenArrayInput,
          .label_hint = HintAtLabelArray,
          .recognise = RecogniseArrays,
          .depends_on_layer = true,
          .holds_arrays = true,
          .guesses_axes = true,
          .augmentable = true,
          .reads_memory = true};
}

}  // namespace singa::data
