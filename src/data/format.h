#pragma once

// All that differs between the types of input layer. A file data/formats/NAME_format.cc has a
// function NameFormat that returns one DataFormat, and the build finds it by the file's name.

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "data/dataset.h"
#include "singa/job.pb.h"

namespace singa::data {

/// What a format's samples are made of, which decides what is fitted on them.
enum class Content : uint8_t {
  kNumbers,     ///< One array of them, which may be an image.
  kImageFiles,  ///< Decoded and framed.
  kTable,       ///< Cells, which the fitted columns encode.
  kText,        ///< Tokens, which DataCatalog makes with the vocabulary that it keeps.
  kFields,      ///< Only named fields.
  kRandom,      ///< Made up, so that nothing is held out or inherited.
};

struct DataFormat {
  LayerType type;
  Content content = Content::kNumbers;
  /// Opens a whole data set, and writes into the input what that leaves to its data. Throws
  /// InputError.
  std::shared_ptr<Dataset> (*open)(LayerProto& input) = nullptr;
  /// Says how to give labels to an input that has none.
  std::string (*label_hint)(const LayerProto& input) = nullptr;

  /// If a file or folder shows that it is in this format, this returns its backend, which may be
  /// empty. A model that was trained on one such format can be given any other.
  std::optional<std::string> (*recognise)(const io::Path& data) = nullptr;
  /// Returns whether an input with that store_conf takes a file that shows no format for its own.
  bool (*claims)(const StoreProto& store) = nullptr;
  /// Returns the order of its colours, if it prescribes one.
  std::optional<StoreProto::ChannelOrder> (*channel_order)(const StoreProto& store) = nullptr;
  /// For a format whose rows may or may not start with a label: opens them as they are, for a model
  /// whose samples have so many values.
  std::shared_ptr<Dataset> (*open_bare_rows)(const LayerProto& input,
                                             int64_t sample_size) = nullptr;

  /// Whether a model that was trained on it reads every file in it.
  bool keeps_format = false;
  /// Whether its samples depend on more of the layer than its files and how they are encoded.
  bool depends_on_layer = false;
  /// Whether it holds arrays, whose axes have an order and whose labels may be another file.
  bool holds_arrays = false;
  /// Whether the written shape decides which axis is that of the channels.
  bool guesses_axes = false;
  bool augmentable = false;
  /// Whether it is the one that reads a program's arrays.
  bool reads_memory = false;
};

std::span<const DataFormat> Formats();
/// Returns null unless the layer is an input.
const DataFormat* FindFormat(const LayerProto& layer);

/// Returns whether the layer is an input of that content.
inline bool Holds(const LayerProto& layer, Content content) {
  const DataFormat* const format = FindFormat(layer);
  return format != nullptr && format->content == content;
}
inline bool IsText(const LayerProto& layer) { return Holds(layer, Content::kText); }
/// A text is either chats and documents, each in rows of its own, or one run of tokens.
inline bool HasRowsOfText(const LayerProto& layer) {
  return IsText(layer) && layer.text_conf().unit() == TextProto::kTokenizer;
}
inline bool IsRunningText(const LayerProto& layer) {
  return IsText(layer) && !HasRowsOfText(layer);
}
inline bool IsTable(const LayerProto& layer) { return Holds(layer, Content::kTable); }
/// Such a table gives the tokens of its texts, as the fields of data/table/text_table.h.
inline bool TokenizesTable(const LayerProto& layer) {
  return IsTable(layer) && layer.text_conf().unit() == TextProto::kTokenizer;
}
inline bool UsesTokenizer(const LayerProto& layer) {
  return HasRowsOfText(layer) || TokenizesTable(layer);
}
inline bool HasOnlyFields(const LayerProto& layer) {
  return Holds(layer, Content::kFields) || TokenizesTable(layer);
}
/// How the input's real targets are scaled for training. Empty if they are not.
inline const google::protobuf::RepeatedPtrField<ColumnProto>& TargetScalesOf(
    const LayerProto& input) {
  return IsTable(input) ? input.table_conf().target_scale() : input.store_conf().target_scale();
}
inline bool IsRandom(const LayerProto& layer) { return Holds(layer, Content::kRandom); }
inline bool ReadsImageFiles(const LayerProto& layer) { return Holds(layer, Content::kImageFiles); }
/// Returns whether the layer is an input whose format has that property.
inline bool FormatIs(const LayerProto& layer, bool DataFormat::* property) {
  const DataFormat* const format = FindFormat(layer);
  return format != nullptr && format->*property;
}

struct DataKind {
  LayerType type;
  std::string backend = {};
};

/// Returns the type of input that reads a file or folder, if its content shows that.
std::optional<DataKind> KindOfData(const io::Path& data);

}  // namespace singa::data
