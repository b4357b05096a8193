#include "tools/init/language_job.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "config/queries.h"
#include "core/ceil_divide.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/text/chat/corpus_files.h"
#include "data/text/chat/text_rows.h"
#include "io/folder.h"
#include "io/memory/memory_data.h"
#include "io/model_folder.h"
#include "tools/init/data_layout.h"
#include "tools/init/job_text.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::init {
namespace {

using data::TextKind;

/// For a model that has none.
constexpr const char* kPlainTemplate =
    "{{ bos_token if bos_token != eos_token }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:\n{% endif %}";

/// Returns the path of each part of the data. The training part comes first.
std::vector<std::pair<Phase, io::Path>> PartsIn(const io::Path& data) {
  const data::CorpusParts parts =
      io::IsFolder(data) ? data::PartsOf(data, data::CorpusFilesIn(data)) : data::CorpusParts();
  if (parts.training.empty() || (parts.validation.empty() && parts.test.empty()))
    return {{kTrain, data}};
  std::vector<std::pair<Phase, io::Path>> paths;
  for (const auto& [phase, entries] :
       {std::pair(kTrain, parts.training), {kVal, parts.validation}, {kTest, parts.test}}) {
    Require(entries.size() <= 1,
            "{}: {} are one part of its data; move them into a folder of their own, named train, "
            "val or test",
            data.string(), ListSome(std::vector<std::string>(entries.begin(), entries.end())));
    if (!entries.empty()) paths.emplace_back(phase, data / *entries.begin());
  }
  return paths;
}

std::vector<LayerProto> TextInputsOf(const InitOptions& options) {
  std::vector<LayerProto> inputs;
  for (const auto& [phase, path] : PartsIn(options.data)) {
    LayerProto& input = inputs.emplace_back();
    input.set_name("data");
    input.set_type(kTextInput);
    input.add_include(phase);
    input.mutable_store_conf()->set_path(io::AbsoluteDataPath(path));
    if (!options.encoding.empty()) input.mutable_store_conf()->set_encoding(options.encoding);
  }
  if (inputs.size() == 1) inputs.front().clear_include();
  return inputs;
}

bool HasValidationInput(std::span<const LayerProto> inputs) {
  return inputs.size() > 1 && inputs[1].include(0) == kVal;
}

std::string PrintInputs(std::span<const LayerProto> inputs, int64_t batch, const TextProto& conf) {
  std::string text;
  for (LayerProto input : inputs) {
    input.mutable_store_conf()->add_batchsize(static_cast<int32_t>(batch));
    if (conf.ByteSizeLong() > 0) *input.mutable_text_conf() = conf;
    text += PrintLayer("layer", input, "  ");
  }
  return text;
}

/// It validates after each epoch, but at least every so many steps.
std::string PrintLength(int64_t epochs, int64_t steps_each, bool validates) {
  constexpr int64_t kMostStepsApart = 500;
  const int64_t steps = epochs * steps_each;
  const int64_t apart = std::min(steps_each, kMostStepsApart);
  std::string text = fmt::format("train_epochs: {}\nwarmup_steps: {}\ndisp_freq: {}\n", epochs,
                                 std::max(std::min<int64_t>(steps / 10, 10), steps / 100),
                                 steps < 2000 ? 10 : 100);
  if (validates) {
    text += fmt::format(
        "# The run folder stands for the model that is best on the validation data.\n"
        "validate_freq: {0}\nvalidate_after: {0}\n",
        apart);
  }
  return text;
}

/// A small transformer over the characters of a text.
NewJob FromScratch(const InitOptions& options, std::vector<LayerProto> inputs) {
  constexpr int64_t kBatch = 32;
  constexpr int64_t kWantedSteps = 2000;
  LayerProto probe = inputs.front();
  probe.mutable_text_conf()->set_length(1);
  const int64_t characters = DataCatalog().Open(probe)->info().size + 1;
  TextProto conf;
  conf.set_length(static_cast<int32_t>(std::clamp<int64_t>(characters / 20, 1, 128)));
  if (!HasValidationInput(inputs))
    inputs.front().mutable_store_conf()->set_validation_fraction(0.1);
  const int64_t steps_each = CeilDivide(characters, conf.length() * kBatch);
  const int64_t epochs = std::clamp<int64_t>(kWantedSteps / steps_each, 1, 100);
  return {
      fmt::format(
          R"(# Predicts the next character. `singa train` runs it, and `singa generate` writes with its model.
{}
{}
updater {{
  type: kAdamW weight_decay: 0.1 decay_vectors: false clip_norm: 1
  learning_rate {{ type: kCosine base_lr: 0.003 }}
}}

neuralnet {{
{}
  layer {{ name: "token" type: kEmbedding embedding_conf {{ feature_dim: 128 }} }}
  layer {{
    name: "block" repeat: 4
    layer {{ name: "mix" residual: true
            layer {{ type: kRMSNorm }} layer {{ type: kGroupedAttention attention_conf {{ num_heads: 4 }} }} }}
    layer {{ name: "mlp" residual: true
            layer {{ type: kRMSNorm }} layer {{ type: kDense innerproduct_conf {{ num_output: 512 }} }}
            layer {{ type: kGELU }} layer {{ type: kDense innerproduct_conf {{ num_output: 128 }} }} }}
  }}
  layer {{ type: kRMSNorm }}
  layer {{ name: "head" type: kDense }}
  layer {{ type: kSoftmaxLoss }}
}}
)",
          PrintName(options), PrintLength(epochs, steps_each, true),
          PrintInputs(inputs, kBatch, conf)),
      {fmt::format("the task is text: {} has {} characters", probe.store_conf().path(), characters),
       fmt::format("the job trains a small transformer from scratch, over {} epochs", epochs),
       "a pretrained model would do better: add --from hf:HuggingFaceTB/SmolLM2-135M-Instruct"}};
}

/// How a step's rows are cut into passes, so that the activations take about 2 GiB at most.
struct Batching {
  static constexpr int64_t kRowsInStep = 8;
  int64_t rows = kRowsInStep;
  int64_t passes = 1;
  bool recompute = false;

  Batching(const data::Dataset::Info& info, const data::RowLengths& lengths,
           double bytes_per_token) {
    const auto fits = [&] {
      return bytes_per_token * static_cast<double>(lengths.MostTokensIn(rows, info.size, false)) <=
             0x1p31;
    };
    for (; rows > 1 && !fits(); rows /= 2) passes *= 2;
    recompute = !fits();
  }
};

class FineTuning {
 public:
  FineTuning(const InitOptions& options, std::vector<LayerProto> inputs, bool chats)
      : options_(options),
        inputs_(std::move(inputs)),
        chats_(chats),
        path_(PathToWrite(options.from)),
        model_(ReadModel(path_)),
        stored_(JobOf(model_, path_)) {}

  NewJob Compose() && {
    constexpr int64_t kWantedRows = 2400;
    const std::shared_ptr<const data::Dataset> rows = Survey();
    const data::Dataset::Info& info = rows->info();
    const bool validates = HasValidationInput(inputs_) || HoldOut(rows);
    const double width =
        FindPretrained(stored_.neuralnet())->layer(0).embedding_conf().feature_dim();
    // A block keeps about six bytes for each token and each of its weights' columns.
    const Batching batching(info, info.rows.value_or(data::RowLengths{{info.shape[0]}}),
                            6 * CountParams() / width);
    const int64_t epochs = std::clamp<int64_t>(CeilDivide(kWantedRows, info.size), 1, 10);
    const auto trained = std::llround(static_cast<double>(info.size) *
                                      (1 - inputs_.front().store_conf().validation_fraction()));
    findings_.push_back(fmt::format("the job trains {} {}, over {} epoch{}",
                                    options_.full ? "all of" : "LoRA adapters on", path_, epochs,
                                    epochs == 1 ? "" : "s"));
    LayerProto model;
    model.set_name("model");
    model.set_type(kPretrained);
    model.mutable_pretrained_conf()->set_path(path_);
    if (batching.recompute) model.set_recompute(true);
    return {fmt::format(R"(# Fine-tunes a language model on {}. `singa train` runs it.
{}
{}
updater {{
  type: kAdamW weight_decay: 0.01 decay_vectors: false clip_norm: 1{}
  learning_rate {{ type: kCosine base_lr: {:.2g} }}
}}
{}
neuralnet {{
{}{}  layer {{ name: "loss" type: kSoftmaxLoss }}
}}
)",
                        chats_ ? "the answers of chats" : "texts", PrintName(options_),
                        PrintLength(epochs, CeilDivide(trained, Batching::kRowsInStep), validates),
                        batching.passes > 1 ? fmt::format(" accumulate: {}", batching.passes) : "",
                        (options_.full ? kFullRate : kLoraRate) / std::max(width, kNarrowest),
                        PrintLora(), PrintInputs(inputs_, batching.rows, conf_),
                        PrintLayer("layer", model, "  ")),
            std::move(findings_)};
  }

 private:
  /// Adam moves each weight by about its rate, and an output by that times the width, so the rates
  /// are these over the width.
  static constexpr double kLoraRate = 1.152, kFullRate = 0.0576, kNarrowest = 576;

  /// Reads all the data, and settles what the job must write in its text_conf.
  std::shared_ptr<const data::Dataset> Survey() {
    constexpr int32_t kTextLength = 512;
    const auto known = std::ranges::find_if(stored_.neuralnet().layer(), data::HasRowsOfText);
    Require(known != stored_.neuralnet().layer().end(), "{}: it has no tokenizer", path_);
    TextProto whole = known->text_conf();
    const int32_t usual_length = whole.length();
    if (chats_ && whole.chat_template().empty()) {
      conf_.set_chat_template(kPlainTemplate);
      findings_.emplace_back("the model has no chat template, so the job gives it a plain one");
    }
    if (!chats_) conf_.set_length(std::min(kTextLength, whole.context_length()));
    whole.set_length(whole.context_length());
    whole.MergeFrom(conf_);

    DataCatalog catalog;
    ProvideTokenizer(model_, catalog);
    std::vector<std::shared_ptr<const data::Dataset>> parts;
    for (LayerProto input : inputs_) {
      *input.mutable_text_conf() = whole;
      const data::Dataset::Info& info = parts.emplace_back(catalog.Open(input))->info();
      findings_.push_back(fmt::format("{} has {}", info.source, info.remarks.front()));
      std::ranges::copy(info.notices, std::back_inserter(findings_));
      if (parts.size() > 1) NoteOverlap(*parts.front(), *parts.back());
      if (info.shape[0] > std::max(usual_length, conf_.has_length() ? conf_.length() : 0))
        conf_.set_length(static_cast<int32_t>(info.shape[0]));
    }
    return parts.front();
  }

  void NoteOverlap(const data::Dataset& trained, const data::Dataset& other) {
    const std::set<uint64_t> known(trained.ContentHashes().begin(), trained.ContentHashes().end());
    const auto shared = std::ranges::count_if(other.ContentHashes(),
                                              [&](uint64_t hash) { return known.contains(hash); });
    if (shared == 0) return;
    findings_.push_back(fmt::format(
        "{} of the {} rows of {} start as a training row does, so its scores may be too good",
        shared, other.info().size, other.info().source));
  }

  /// A handful of chats would choose the best model by chance, and be missed in training. A model
  /// that has been fine-tuned before keeps its share, as more might have been trained on.
  bool HoldOut(const std::shared_ptr<const data::Dataset>& dataset) {
    const int64_t rows = dataset->info().size;
    const LayerProto* const before = TrainingInputFor(stored_.neuralnet(), "data");
    double fraction = rows < (chats_ ? 500 : 20) ? 0 : (rows < 200 ? 0.1 : 0.05);
    if (rows > 10000) fraction = rows > 100000 ? 0.002 : 0.02;
    if (before != nullptr && before->store_conf().has_validation_split())
      fraction = std::min(fraction, before->store_conf().validation_fraction());
    ValidationSplitProto split;
    if (before != nullptr) split = before->store_conf().validation_split();
    // All the chats may start alike, and must then stay together.
    if (fraction == 0 ||
        !IfReadable([&] { return data::PartOf(dataset, fraction, split, true); })) {
      findings_.emplace_back("all of it is trained on, and nothing is held out for validation");
      return false;
    }
    inputs_.front().mutable_store_conf()->set_validation_fraction(fraction);
    return true;
  }

  double CountParams() const {
    double count = 0;
    for (const auto& entry : model_.tensors) {
      if (entry.second.shape.size() == 2) count += static_cast<double>(entry.second.size());
    }
    return count;
  }

  /// A model with adapters goes on training those.
  std::string PrintLora() const {
    if (options_.full) return "";
    LoraProto conf = stored_.lora_conf();
    if (!stored_.has_lora_conf()) {
      conf.set_rank(conf.rank());
      conf.set_alpha(static_cast<float>(2 * conf.rank()));
    }
    return "\n# Remove this to train all the weights, at about a twentieth of the rate.\n" +
           Print("lora_conf", conf, "");
  }

  const InitOptions& options_;
  std::vector<LayerProto> inputs_;
  const bool chats_;
  const std::string path_;
  const io::TensorFile model_;
  const JobProto stored_;
  TextProto conf_;
  std::vector<std::string> findings_ = {fmt::format("the task is {}", chats_ ? "chat" : "text")};
};

/// Whether it is a published model, or has started from one.
bool IsLanguageModel(const io::Path& from) {
  const io::Path path = ModelPathIn(from);
  const std::optional<JobProto> job = IfReadable([&] { return DescribeModel(path); });
  return job && FindPretrained(job->neuralnet()) != nullptr;
}

}  // namespace

std::optional<NewJob> TryLanguageJob(const InitOptions& options) {
  const bool pretrained = !options.from.empty() && IsLanguageModel(options.from);
  const bool labels = !options.targets.empty() || !options.ignore.empty() ||
                      !options.texts.empty() || DescribesTable(options) ||
                      !options.threshold.empty() ||
                      (!options.task.empty() && !IsLanguageTask(options.task));
  const bool asked = pretrained || IsLanguageTask(options.task);
  if (!asked && labels) return std::nullopt;
  Require(!labels,
          "a language model trains on whole rows; to predict a table's --target from its --text, "
          "start from an encoder, as in --from hf:sentence-transformers/all-MiniLM-L6-v2");

  const io::Path& train = options.data;
  const auto recognise = [&] { return data::KindOfTextRows(train, options.encoding); };
  const bool names_text = data::ContainerNamedBy(train) != data::TextContainer::kTable;
  std::optional<TextKind> kind =
      asked || names_text ? recognise() : IfReadable(recognise).value_or(std::nullopt);
  if (!kind && !asked) return std::nullopt;
  if (!kind) {  // Reading it says what is wrong, if anything is.
    data::ForEachTextRow(PartsIn(train).front().second, options.encoding, [&](data::TextRow&& row) {
      if (!kind) kind = row.chat.messages.empty() ? TextKind::kDocuments : TextKind::kChats;
    });
  }
  const bool chats = kind == TextKind::kChats;
  Require(options.task.empty() || chats == (options.task == "chat"),
          "{}: it has {}, so the task cannot be {}", train.string(), chats ? "chats" : "no chats",
          options.task);
  if (pretrained) return FineTuning(options, TextInputsOf(options), chats).Compose();
  if (!options.from.empty())
    DescribeModel(ModelPathIn(options.from));  // It may be no model at all.
  Require(options.from.empty(),
          "{}: this is no language model from the hub, nor has it started from one",
          options.from.string());
  const bool rows = io::IsFolder(train)
                        ? std::ranges::any_of(data::CorpusFilesIn(train), data::HoldsRows)
                        : data::HoldsRows(train);
  Require(!chats && !options.full && !rows,
          "{}: {} need a pretrained model; name one, as in --from "
          "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
          train.string(), chats ? "chats" : "these texts");
  return FromScratch(options, TextInputsOf(options));
}

}  // namespace singa::init
