// Layers that pick from a net's results, write them, or feed them back.

#include <cstdio>

#include "core/check.h"
#include "data/catalog.h"
#include "layers/layers.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "ops/kernels/lookup.h"
#include "singa/record.pb.h"

namespace singa {
namespace {

using Format = io::RowWriter::Format;

class ArgSortLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const Shape flat = Flattened(input_shape());
    const int64_t wanted = proto.argsort_conf().topk();
    RequireField(wanted <= flat[1], "argsort_conf.topk", "topk is {}, but there are {} values",
                 wanted, flat[1]);
    DeclareOutput({flat[0], wanted});
  }
  bool PassesGradient(size_t /*input*/) const override { return false; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::RankLargest(Flattened(input()), output());
  }
};

/// Writes a row for each sample of the group's batch, with its label if the source is an input.
class OutputLayer : public Layer {
 public:
  std::optional<Layout> layout() const override { return std::nullopt; }

  MemoryUse Prepare() override {
    const int64_t rows = RowsOverGroup(*this);
    values_ = Tensor::Empty(input_shape().Sample().Batch(rows), device());
    const auto* const source = dynamic_cast<const InputLayer*>(srclayers()[0]);
    if (source != nullptr && source->has_labels() && node().edges[0].output == 0 &&
        source->batch_labels().size() == input_shape()[0]) {
      labeller_ = source;
      labels_ = Tensor::Empty({rows}, device());
    }
    return {};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    GatherRows(*this, input(), values_);
    if (labeller_ != nullptr)
      GatherRows(*this, labeller_->batch_labels().Reshape({input_shape()[0]}), labels_);
    const NetSetup& options = node().context->options;
    if (!options.write_outputs) return;

    const std::vector<float> values = values_.ToVector();
    const std::vector<float> labels =
        labeller_ != nullptr ? labels_.ToVector() : std::vector<float>();
    std::vector<std::string> rows(values_.shape()[0]);
    const size_t width = values.size() / rows.size();
    WithinField(node().origin, fmt::format("layer \"{}\": ", name()), [&] {
      for (size_t i = 0; i < rows.size(); ++i) {
        rows[i] = RowOf(std::span(values).subspan(i * width, width),
                        labels.empty() ? std::nullopt : std::optional(labels[i]));
      }
      Emit(rows);
    });
  }

 protected:
  const StoreProto& store() const { return ToProto().store_conf(); }

  /// For Setup. The first backend is the default.
  void ChooseFile(std::initializer_list<std::string_view> backends) {
    RequireField(!store().path().empty(), "store_conf", "it needs store_conf {{ path: FILE }}");
    const std::string_view backend = store().has_backend() ? store().backend() : *backends.begin();
    RequireField(std::ranges::count(backends, backend) > 0, "store_conf.backend",
                 "it cannot write to the backend \"{}\"; use \"{}\"", backend, *backends.begin());
    format_ = backend == "kvfile" ? Format::kKvFile : Format::kLines;
  }

  virtual std::string RowOf(std::span<const float> values, std::optional<float> label) const = 0;
  virtual void Emit(std::span<const std::string> rows) const {
    node().context->options.data->Writer(store().path(), format_).Append(rows);
  }

 private:
  Format format_ = Format::kRaw;
  const InputLayer* labeller_ = nullptr;
  Tensor values_, labels_;
};

class CsvOutputLayer final : public OutputLayer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    ChooseFile({"textfile", "kvfile"});
  }

 private:
  std::string RowOf(std::span<const float> values, std::optional<float> label) const override {
    std::string row = label ? fmt::format("{},", *label) : "";
    for (const float value : values) row += fmt::format("{:.6f},", value);
    row.pop_back();
    return row;
  }
};

class RecordOutputLayer final : public OutputLayer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    ChooseFile({"kvfile"});
  }

 private:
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
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    RequireField(proto.char_rnn_conf().has_vocab_path(), "char_rnn_conf",
                 "it needs char_rnn_conf {{ vocab_path: FILE }}");
    if (!node().context->options.write_outputs) return;
    bytes_ = WithinField("char_rnn_conf.vocab_path", "", [&] {
      return io::InputFile(proto.char_rnn_conf().vocab_path()).ReadAll();
    });
  }

 private:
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

/// In evaluation, makes its second source the next batch of its first.
class FeedbackLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources srclayers) override {
    input_ = dynamic_cast<InputLayer*>(srclayers[0]);
    Require(
        input_ != nullptr && Flattened(input_shape(0)) == Flattened(input_shape(1)),
        "its first source must be an input with as many values as its second; they are {} and {}",
        input_shape(0), input_shape(1));
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    if (node().context->options.phase != NetPhase::kTrain)
      input_->FeedBack(input(1).Reshape(input_shape(0)));
  }

 private:
  InputLayer* input_ = nullptr;
};

}  // namespace

void RegisterOutputLayers() {
  RegisterBuiltin<ArgSortLayer>(kArgSort);
  RegisterBuiltin<FeedbackLayer>(kFeedback, {LayerRole::kMetric, 2, 2});
  RegisterHostLayer<CsvOutputLayer>(kCSVOutput, {LayerRole::kMetric});
  RegisterHostLayer<RecordOutputLayer>(kRecordOutput, {LayerRole::kMetric});
  RegisterHostLayer<TextOutputLayer>(kCharRNNOutput, {LayerRole::kMetric});
}

}  // namespace singa
