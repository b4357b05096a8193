// Layers that write a net's results to a file.

#include <cstdio>

#include "data/catalog.h"
#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "ops/callbacks.h"
#include "singa/record.pb.h"

namespace singa {
namespace {

using Format = io::RowWriter::Format;

/// Writes a row for each sample of the group's batch, with its label if the source is an input.
class OutputLayer : public Layer {
 public:
  void Define(Graph& graph) final {
    Open();
    share_ = RowShareOf(*this);
    const auto* const source = dynamic_cast<const InputLayer*>(srclayers()[0]);
    if (source != nullptr && source->has_labels() && state().source_outputs[0] == 0 &&
        source->shape(InputLayer::kLabels).elements() == input_shape()[0])
      labeller_ = source;
    if (!setup().shapes_only) {
      values_ = Tensor::Empty(input_shape().Sample().Batch(share_.total), device());
      if (labeller_ != nullptr) labels_ = Tensor::Empty({share_.total}, device());
    }
    ops::Observe(graph.input(), [this](const Tensor& own) { WriteRows(own); });
  }

 protected:
  const StoreProto& store() const { return ToProto().store_conf(); }

  const NetSetup& setup() const { return state().context->options; }

  /// Checks the fields, and reads what the rows are made with.
  virtual void Open() = 0;
  /// The first backend is the default.
  void ChooseFile(std::initializer_list<std::string_view> backends) {
    RequireField(!store().path().empty(), "store_conf", "it needs store_conf {{ path: FILE }}");
    const std::string_view backend = store().has_backend() ? store().backend() : *backends.begin();
    RequireField(std::ranges::count(backends, backend) > 0, "store_conf.backend",
                 "it cannot write to the backend \"{}\"; use \"{}\"", backend, *backends.begin());
    format_ = backend == "kvfile" ? Format::kKvFile : Format::kLines;
  }

  virtual std::string RowOf(std::span<const float> values, std::optional<float> label) const = 0;
  virtual void Emit(std::span<const std::string> rows) const {
    setup().data->Writer(store().path(), format_).Append(rows);
  }

 private:
  void WriteRows(const Tensor& own) const {
    share_.Gather(own, values_);
    if (labeller_ != nullptr)
      share_.Gather(labeller_->batch_labels().Reshape({own.shape()[0]}), labels_);
    if (!setup().write_outputs) return;
    const std::vector<float> values = values_.ToVector();
    const std::vector<float> labels =
        labeller_ != nullptr ? labels_.ToVector() : std::vector<float>();
    std::vector<std::string> rows(share_.total);
    const size_t width = values.size() / rows.size();
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = RowOf(std::span(values).subspan(i * width, width),
                      labels.empty() ? std::nullopt : std::optional(labels[i]));
    }
    Emit(rows);
  }

  ops::RowShare share_;
  Format format_ = Format::kRaw;
  const InputLayer* labeller_ = nullptr;
  Tensor values_, labels_;
};

class CsvOutputLayer final : public OutputLayer {
 private:
  void Open() override { ChooseFile({"textfile", "kvfile"}); }

  std::string RowOf(std::span<const float> values, std::optional<float> label) const override {
    std::string row = label ? fmt::format("{},", *label) : "";
    for (const float value : values) row += fmt::format("{:.6f},", value);
    row.pop_back();
    return row;
  }
};

class RecordOutputLayer final : public OutputLayer {
 private:
  void Open() override { ChooseFile({"kvfile"}); }

  std::string RowOf(std::span<const float> values, std::optional<float> label) const override {
    RecordProto record;
    record.mutable_data()->Add(values.begin(), values.end());
    if (label) {
      Require(std::fabs(*label) < 0x1p31F && *label == std::floor(*label),
              "a record cannot hold the label {}; use a kCSVOutput", *label);
      record.set_label(static_cast<int32_t>(*label));
    }
    return record.SerializeAsString();
  }
};

/// Writes the byte of each id, to stdout unless it has a path.
class TextOutputLayer final : public OutputLayer {
 private:
  void Open() override {
    RequireField(ToProto().char_rnn_conf().has_vocab_path(), "char_rnn_conf",
                 "it needs char_rnn_conf {{ vocab_path: FILE }}");
    if (!setup().write_outputs) return;
    bytes_ = WithinField("char_rnn_conf.vocab_path", "", [&] {
      return io::InputFile(ToProto().char_rnn_conf().vocab_path()).ReadAll();
    });
  }

  std::string RowOf(std::span<const float> values, std::optional<float> /*label*/) const override {
    std::string text;
    for (const float id : values) {
      Require(id >= 0 && id < static_cast<float>(bytes_.size()),
              "it got the id {}, but its vocabulary has {} bytes", id, bytes_.size());
      text += bytes_[static_cast<size_t>(id)];
    }
    return text;
  }

  void Emit(std::span<const std::string> rows) const override {
    if (store().has_path()) {
      OutputLayer::Emit(rows);
      return;
    }
    for (const std::string& row : rows) std::fwrite(row.data(), 1, row.size(), stdout);
  }

  std::string bytes_;
};

}  // namespace

void RegisterRowOutputLayer() {
  RegisterBuiltin<CsvOutputLayer>(kCSVOutput, {LayerRole::kMetric}).writes_results = true;
  RegisterBuiltin<RecordOutputLayer>(kRecordOutput, {LayerRole::kMetric}).writes_results = true;
  RegisterBuiltin<TextOutputLayer>(kCharRNNOutput, {LayerRole::kMetric}).writes_results = true;
}

}  // namespace singa
