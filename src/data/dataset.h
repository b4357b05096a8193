#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/image/picture.h"
#include "io/file.h"
#include "singa/core/error.h"
#include "singa/core/tensor.h"
#include "singa/data/data_source.h"

namespace singa {
class LayerProto;
}  // namespace singa

namespace singa {
class StoreProto;
}

namespace singa::data {

/// The labels of a whole data set.
struct Labels {
  std::vector<float> values;                  ///< Empty if there are none, or for tokens or masks.
  Shape shape;                                ///< Of one sample's: a scalar, for a class.
  std::string source;                         ///< The file that they came from, for messages.
  std::vector<std::string> class_names = {};  ///< If the data has them.
  /// If there is one for each position of a field that varies, and kPadding after those: its name.
  std::string positions_of = {};
  /// If they are the masks of image files, the hash of each sample's. Only ReadLabels then gives
  /// their values, with kPadding for the pixels to ignore.
  std::vector<uint64_t> mask_hashes = {};

  bool masks() const { return !mask_hashes.empty(); }
  bool padded() const { return !positions_of.empty(); }

  static constexpr float kPadding = -1;
};

/// What is known of rows of tokens that are padded to the longest.
struct RowLengths {
  std::vector<int64_t> longest;  ///< The lengths of the longest rows, in falling order.
  int64_t shared = 0;            ///< How many tokens all rows start with, before any label.

  /// Returns the most real tokens that so many consecutive rows can have, when the epochs of a data
  /// set of that size follow each other. With `sharing`, the common start counts once.
  int64_t MostTokensIn(int64_t rows, int64_t size, bool sharing) const;
};

/// Brings a forecast's labels for one window back to the units of its series.
struct WindowScale {
  double level = 0, scale = 1;
  double last = 0;  ///< The window's last value, which is the naive forecast.

  double Unscaled(double label) const { return level + scale * label; }
};

/// What splits the rows of a table instead of their content. It has groups or times, for each row.
struct SplitKeys {
  std::vector<uint64_t> groups = {};
  /// Those of a row's first and last label, which differ only in a forecast.
  std::vector<double> first_times = {}, last_times = {};
};

/// What a data set that may skip broken files throws for one. A loader reads the next sample
/// instead.
class SkippedSample : public InputError {
 public:
  using InputError::InputError;
};

/// Samples of one shape that can be read in any order, by any thread. Opening a file checks all of
/// it, so bad data is found before training starts.
class Dataset {
 public:
  struct Info {
    std::string source;  ///< The file, for messages.
    int64_t size = 0;
    Shape shape;  ///< Of one sample, as stored.
    DType dtype = DType::kUInt8;
    bool exact_shape = false;  ///< Otherwise two axes are a grey image.
    Labels labels;
    /// If not 0, samples and labels are ids below this. A label of -1 is padding.
    int64_t tokens = 0;
    std::optional<RowLengths> rows = {};  ///< If they are chats or documents.
    /// Shuffling reads each epoch in one of so many ways. Way v has the indices from v * size on.
    int64_t variants = 1;
    /// Whether samples are made when they are read, so that none can be checked beforehand.
    bool lazy = false;
    /// Whether reading a sample is enough work to be shared among threads.
    bool costly = false;
    /// Whether the variants are used even without shuffling.
    bool always_varies = false;
    /// Whether code makes the samples, so that all of them are read only to hold some out.
    bool generated = false;
    /// For people: what its columns are, what was left out, and so on.
    std::vector<std::string> remarks = {}, notices = {};

    std::vector<FieldSpec> fields = {};
    /// Whether the fields are all that a sample has. What Read gives is then one zero.
    bool only_fields = false;
    std::optional<RowLengths> field_lengths = {};  ///< If they are the tokens of a table's texts.
    /// Whether its fields have no say in a split, as they depend on what is fitted or tokenised.
    bool splits_by_content = false;
    std::shared_ptr<const SplitKeys> split_keys = {};  ///< Null for most.

    bool labelled() const { return tokens > 0 || !labels.values.empty() || labels.masks(); }
  };

  virtual ~Dataset() = default;

  const Info& info() const { return info_; }
  size_t sample_bytes() const { return info_.shape.elements() * SizeOf(info_.dtype); }

  /// Fills `sample`, of sample_bytes(). Unless it is `costly`, it allocates nothing once warm.
  virtual void Read(int64_t index, std::span<std::byte> sample) const = 0;
  /// The same for its labels, if it has any.
  virtual void ReadLabels(int64_t index, std::span<float> labels) const;
  /// The same for one of its fields, with zeros after its end. Returns its length if that varies.
  virtual int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const;
  /// The image that a sample of that shape is cut from, which by default is the sample itself.
  virtual Canvas ReadCanvas(int64_t index, const Shape& shape) const;
  /// Where a sample's label is, for messages, as in "data.csv: row 12".
  virtual std::string Locate(int64_t index) const;
  /// Returns nothing unless the sample is a window of a series.
  virtual std::optional<WindowScale> ScaleOf(int64_t /*index*/) const { return std::nullopt; }
  /// A hint that this sample is about to be read.
  virtual void Anticipate(int64_t /*index*/) const {}

  /// A hash of each sample's content, without its label and its fields. It depends neither on the
  /// sample's place or name, nor on how a job scales or crops it. The first call may read all the
  /// samples.
  const std::vector<uint64_t>& ContentHashes() const;
  /// A hash of all the samples with their labels and fields, whatever their order. For generated
  /// samples, it covers the labels and a few dozen of the samples, in their order.
  virtual uint64_t Digest() const;

 protected:
  /// The default hashes what Read gives.
  virtual std::vector<uint64_t> HashContents() const;

  Info info_;

 private:
  mutable std::mutex hashes_mutex_;  // Guards the filling of hashes_.
  mutable std::vector<uint64_t> hashes_;
};

/// The XXH64 of some bytes.
uint64_t HashOf(std::span<const std::byte> bytes, uint64_t seed = 0);

/// What is wrong with a row that is not the same each time.
inline constexpr const char* kChangesBetweenReadings =
    "changes from one reading to the next, and validation samples are chosen by their content; "
    "give "
    "validation an input of its own, with `include: kVal`";

/// The name that stands for what Read gives, among those of fields.
inline constexpr const char* kSamplesName = "0";

/// Returns a hash of the named fields of each sample. It depends neither on their order, nor on
/// their type or padding.
std::vector<uint64_t> HashFields(const Dataset& dataset, std::span<const std::string> names);

/// An IDX file, held in memory, with the labels in a second one unless `label_path` is empty.
std::shared_ptr<Dataset> OpenIdx(const io::Path& path, const io::Path& label_path);

enum class RecordContainer : uint8_t {
  kKvFile,  ///< Of RecordProto.
  kShard,   ///< A kvfile of ShardRecord.
  kLmdb,    ///< Of CaffeDatum.
};
/// The records stay on disk.
std::shared_ptr<Dataset> OpenRecords(const io::Path& path, RecordContainer format,
                                     bool with_labels);

/// One of CIFAR's binary batches, or a folder's training batches, which stay on disk.
std::shared_ptr<Dataset> OpenCifar(const io::Path& path, bool hundred);

struct ArraySource {
  io::Path path;                ///< Of an .npy or .npz file.
  io::Path label_path;          ///< Of another .npy file, or empty.
  std::string samples, labels;  ///< As in ArrayProto.
  bool with_labels = true;
  Shape shape = {};                    ///< That of a sample, if the job writes it.
  std::vector<FieldSpec> fields = {};  ///< More arrays of an .npz, whose shapes do not count.
  bool with_samples = true;            ///< Only beside fields may there be none.
  const StoreProto* store = nullptr;   ///< Has the classes for labels that are names.
};
/// The samples stay on disk, unless they are compressed.
std::shared_ptr<Dataset> OpenArrays(const ArraySource& source);

struct CsvDialect {
  std::string separators = ",";
  bool labelled = true;  ///< By the first number of a row.
  bool kvfile = false;   ///< Whether the rows are its values, instead of lines.
  std::string encoding = {};
  /// For prediction, where a row may or may not start with a label: the values that a sample has.
  int64_t sample_size = 0;
};
/// Rows of numbers, held in memory.
std::shared_ptr<Dataset> OpenCsv(const io::Path& path, const CsvDialect& format);

/// Messages call it `name`.
std::shared_ptr<Dataset> OpenSource(std::shared_ptr<DataSource> source, const std::string& name);

/// Any data set's sample as floats.
std::vector<float> ReadFloats(const Dataset& dataset, int64_t index);

}  // namespace singa::data
