// Predicting for each kind of data.

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "c_api/callbacks.h"
#include "c_api/data.h"
#include "c_api/model.h"
#include "c_api/status.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "data/image/file_names.h"
#include "data/image/pixel_format.h"
#include "io/limits.h"
#include "io/memory/memory_rows.h"
#include "predict/model_state.h"

namespace singa::c_api {
namespace {

/// What a SingaValues points into.
struct OwnedValues : SingaValues {
  std::vector<float> all_values;
  std::vector<int64_t> all_sizes, all_lengths;
  std::vector<std::string> source_texts;
  std::vector<const char*> all_sources;

  OwnedValues() : SingaValues() {}

  /// Points the struct's members at the vectors.
  void Publish() {
    for (const std::string& source : source_texts) all_sources.push_back(source.c_str());
    const auto start = [](auto& all) { return all.empty() ? nullptr : all.data(); };
    *static_cast<SingaValues*>(this) = {
        all_values.data(), std::ssize(all_values), static_cast<int32_t>(all_sizes.size()),
        all_sizes.data(),  start(all_lengths),     start(all_sources)};
  }
};

/// Fills the values of one call. Each operator takes one kind of data.
class Predictor {
 public:
  Predictor(const Model& model, OwnedValues& result)
      : model_(model), state_(model.state()), result_(result) {
    Require(!model.forecasts(), "{}: it predicts from whole series; ask it to forecast",
            state_.source());
  }

  void operator()(const Files& files) {
    ReadFiles(files, true);
    if (std::ranges::all_of(files, data::HasImageEnding)) RequireRows(std::ssize(files));
  }

  void operator()(const io::MemoryData& data) { std::visit(*this, data.content); }

  void operator()(const io::MemoryTable& table) {
    if (table.rows > 0) ReadRows({table, true}, table.rows <= kFewRows);
    RequireRows(table.rows);
  }

  void operator()(const io::MemoryJson& json) {
    ReadRows({json, true}, json.text.size() <= kShortJson);
  }

  void operator()(const io::MemoryArrays& arrays) {
    const io::MemoryArray& first = arrays.front();
    if (first.shape.front() == 0) return;
    if (data::IsTable(state_.first_input())) {
      (*this)(TableOf(arrays));
    } else if (!TryInPlace(ReadySamplesIn(arrays), first.shape.front())) {
      ReadFromMemory({arrays});
    }
  }

  void operator()(const Texts& texts) {
    if (state_.encodes_text()) {
      result_.all_values =
          model_.PredictTexts(std::vector<std::string>(texts.firsts.begin(), texts.firsts.end()),
                              std::vector<std::string>(texts.seconds.begin(), texts.seconds.end()));
      return;
    }
    const std::vector<std::string> columns = model_.table_columns();
    Require(data::IsTable(state_.first_input()), "{}: it does not predict from a list of texts",
            state_.source());
    Require(columns.size() == 1 && texts.seconds.empty(),
            "{}: it needs a table with the columns {}", state_.source(), ListSome(columns));
    (*this)(io::MemoryTable{{{columns.front(), io::ValueType::kText,
                              std::as_bytes(texts.firsts).data(), sizeof(char*)}},
                            std::ssize(texts.firsts)});
  }

  void operator()(const Images& images) {
    Require(!state_.reads_rows(), "{}: it reads {}, and no images by themselves", state_.source(),
            state_.encodes_text() ? "texts" : "a table");
    const SampleReader reader = state_.reader();
    const int64_t size = model_.input_shape().elements();
    const int64_t at_once = SampleReader::BatchSizeFor(size);
    std::vector<float> samples;
    for (int64_t first = 0; first < std::ssize(images); first += at_once) {
      const int64_t count = std::min(std::ssize(images) - first, at_once);
      samples.resize(count * size);
      ParallelFor(count, state_.reading().threads, [&](int64_t i) {
        try {
          std::ranges::copy(reader.OfImage(images[first + i]), &samples[i * size]);
        } catch (const InputError& error) {
          Fail("image {}: {}", first + i + 1, error.what());
        }
      });
      Append(model_.Predict(samples));
    }
  }

  /// Gives the values their shape.
  void Finish() {
    const bool single = model_.outputs().size() == 1;
    const Shape shape = single ? model_.outputs().front().shape : Shape{model_.output_size()};
    std::vector<int64_t>& lengths = result_.all_lengths;
    const int64_t rows = CountRows();
    result_.all_sizes = {rows};
    result_.all_sizes.insert(result_.all_sizes.end(), shape.begin(), shape.end());
    if (!lengths.empty() && shape.rank() > 0) {
      for (int64_t& length : lengths) length /= shape.Sample().elements();
      result_.all_sizes[1] = std::ranges::max(lengths);
    }
    if (std::ranges::adjacent_find(lengths, std::not_equal_to()) == lengths.end()) lengths.clear();
  }

 private:
  static constexpr int64_t kFewRows = 256;
  static constexpr size_t kShortJson = 1 << 16;

  /// Finding out how a table is written takes longer than predicting for a few of its rows.
  void ReadRows(io::MemoryData data, bool few) {
    if (few && data::IsTable(state_.first_input()) && !data::TokenizesTable(state_.first_input())) {
      const io::Table table =
          io::OpenMemoryTable({std::shared_ptr<void>(), &data}, {})->Read(SIZE_MAX);
      if (const auto samples = state_.row_reader().TryEncode(table)) {
        result_.all_values = model_.Predict(*samples);
        return;
      }
    }
    ReadFromMemory(std::move(data));
  }

  int64_t CountRows() const {
    return result_.all_lengths.empty() ? std::ssize(result_.all_values) / model_.output_size()
                                       : std::ssize(result_.all_lengths);
  }

  /// With skip_broken, the rows after a broken image would stand in the places of others.
  void RequireRows(int64_t rows) const {
    Require(CountRows() == rows, "{} of the {} images cannot be read", rows - CountRows(), rows);
  }

  void Append(std::span<const float> values) {
    result_.all_values.insert(result_.all_values.end(), values.begin(), values.end());
  }

  void ReadFiles(std::span<const io::Path> files, bool with_sources) {
    model_.PredictFiles(files, [&](const Prediction& prediction) {
      Append(prediction.values);
      result_.all_lengths.push_back(std::ssize(prediction.values));
      if (with_sources) result_.source_texts.push_back(prediction.source);
    });
  }

  void ReadFromMemory(io::MemoryData data) {
    const io::MemoryPath own(std::move(data), io::MemoryPath::Naming::kByNumber);
    ReadFiles({&own.path(), 1}, false);
  }

  /// Returns false if there are no samples, or one is bad. Reading them as a file then says which.
  bool TryInPlace(std::span<const float> samples, int64_t rows) {
    if (samples.empty()) return false;
    try {
      const Predictors::Column column{.values = std::as_bytes(samples), .must_be_finite = true};
      result_.all_values = state_.Join(state_.Predict(rows, std::span(&column, 1)));
      return true;
    } catch (const NotFiniteError&) {
      return false;
    }
  }

  /// Returns the samples if the net can read them where they are, and otherwise none.
  std::span<const float> ReadySamplesIn(const io::MemoryArrays& arrays) const {
    constexpr int64_t kSamplesLookedAt = 256;
    const io::MemoryArray& array = arrays.front();
    if (arrays.size() != 1 || array.type != io::ValueType::kFloat32 || array.column_major ||
        std::bit_cast<uintptr_t>(array.values) % alignof(float) != 0 || model_.inputs().size() != 1)
      return {};
    const FieldSpec& input = model_.inputs().front();
    if (input.integer || input.varies || model_.reads_text() ||
        !std::ranges::equal(std::span(array.shape).subspan(1), input.shape))
      return {};
    const int64_t rows = array.shape.front();
    const int64_t size = input.shape.elements();
    const std::span samples(reinterpret_cast<const float*>(array.values), rows * size);
    // The range of pixels is told by the same samples as in a file.
    const LayerProto& layer = state_.first_input();
    std::vector<float> some;
    const bool samples_some = rows >= kSamplesLookedAt && !layer.store_conf().pixel_range().empty();
    for (int64_t row = 0; samples_some && row < rows; row += 1 + rows / kSamplesLookedAt)
      some.insert(some.end(), &samples[row * size], &samples[row * size] + size);
    const data::PixelConversion conversion =
        data::ConversionOfValues(samples_some ? some : samples, layer);
    return conversion.from == conversion.to ? samples : std::span<const float>();
  }

  /// An array has no names, so it fits only a model whose columns had none either.
  io::MemoryTable TableOf(const io::MemoryArrays& arrays) const {
    const io::MemoryArray& array = arrays.front();
    const std::vector<std::string> names = ColumnsByPosition(model_);
    if (names.empty() || arrays.size() != 1) {
      Fail("{}: it reads columns by their names, and an array has none; give a table with {}",
           state_.source(), state_.encodes_text() ? "its texts" : ListSome(model_.table_columns()));
    }
    if (array.shape.size() != 2 || array.shape[1] != std::ssize(names)) {
      Fail("{}: it takes an array [rows, {}], and this one is [{}]", state_.source(), names.size(),
           fmt::join(array.shape, ", "));
    }
    io::MemoryTable table{.rows = array.shape[0]};
    const auto size = static_cast<int64_t>(io::SizeOf(array.type));
    for (int64_t i = 0; i < std::ssize(names); ++i) {
      table.columns.push_back({names[i], array.type,
                               array.values + i * size * (array.column_major ? table.rows : 1),
                               size * (array.column_major ? 1 : array.shape[1])});
    }
    return table;
  }

  const Model& model_;
  const Model::State& state_;
  OwnedValues& result_;
};

SingaValues* NewPrediction(const Model& model, const SingaData& data) {
  auto result = std::make_unique<OwnedValues>();
  Predictor predictor(model, *result);
  std::visit(predictor, data.content);
  predictor.Finish();
  result->Publish();
  return result.release();
}

SingaValues* NewMask(const Model& model, const SingaData& image) {
  const auto* const files = std::get_if<Files>(&image.content);
  const auto* const images = std::get_if<Images>(&image.content);
  Require((files != nullptr && files->size() == 1) || (images != nullptr && images->size() == 1),
          "a mask is of one image, which is given as a file or as that file's content");
  const std::string read =
      files != nullptr ? io::InputFile(files->front()).ReadAll(io::kMaxImageFileBytes) : "";
  const std::string_view encoded = files != nullptr ? read : images->front();
  const Mask mask = model.PredictMask(std::as_bytes(std::span(encoded)));
  auto result = std::make_unique<OwnedValues>();
  result->all_values.assign(mask.classes.begin(), mask.classes.end());
  result->all_sizes = {mask.height, mask.width};
  result->Publish();
  return result.release();
}

}  // namespace
}  // namespace singa::c_api

SingaStatus SingaModelPredict(const SingaModel* model, const SingaData* data,
                              const SingaCallbacks* callbacks, SingaValues** values) {
  namespace api = singa::c_api;
  return api::Returning(values, [&] {
    const api::CallScope call(callbacks);
    return api::NewPrediction(api::NotNull(model, "model")->model(), *api::NotNull(data, "data"));
  });
}

SingaStatus SingaModelEmbed(const SingaModel* model, const SingaData* data,
                            const SingaCallbacks* callbacks, SingaValues** values) {
  namespace api = singa::c_api;
  return api::Returning(values, [&] {
    const api::CallScope call(callbacks);
    return api::NewPrediction(api::NotNull(model, "model")->embedder(),
                              *api::NotNull(data, "data"));
  });
}

SingaStatus SingaModelSegment(const SingaModel* model, const SingaData* image, SingaValues** mask) {
  namespace api = singa::c_api;
  return api::Returning(mask, [&] {
    return api::NewMask(api::NotNull(model, "model")->model(), *api::NotNull(image, "image"));
  });
}

SingaStatus SingaModelChooseClasses(const SingaModel* model, const SingaValues* probabilities,
                                    int32_t* classes) {
  namespace api = singa::c_api;
  return api::Guarded([&] {
    const singa::Model& own = api::NotNull(model, "model")->model();
    const int64_t rows = api::NotNull(probabilities, "probabilities")->shape[0];
    const int64_t width = own.output_size();
    singa::Require(own.classifies(), "{}: it chooses no single class for a sample",
                   own.state().source());
    singa::Require(probabilities->size == rows * width, "these are not the model's probabilities");
    for (int64_t row = 0; row < rows; ++row) {
      api::NotNull(classes, "classes")[row] = static_cast<int32_t>(
          own.state().ChooseClass(std::span(probabilities->values + row * width, width)));
    }
  });
}

void SingaValuesFree(SingaValues* values) {
  delete static_cast<singa::c_api::OwnedValues*>(values);
}
