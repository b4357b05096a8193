// What a model answers to some held-out chats, before and after its run.

#include <algorithm>

#include "config/queries.h"
#include "io/model_folder.h"
#include "predict/generation.h"
#include "predict/testing.h"
#include "tools/report/sections.h"
#include "weights/read_model.h"
#include "weights/stored_adapters.h"

namespace singa::report {
namespace {

constexpr size_t kMostChats = 8;
constexpr int64_t kLongestAnswer = 128;  // In tokens.

struct Answered {
  std::string about;  ///< Which model has answered, or why none has.
  std::vector<Generation> answers = {};
};

LoadedModel LoadForAnswers(io::TensorFile file, const Run& run, const DeviceOptions& device) {
  return {std::move(file),
          run.weights,
          run.weights.string(),
          {.device = device, .threads_per_batch = INT32_MAX}};
}

std::vector<Generation> AnswersBy(const LoadedModel& model,
                                  const std::vector<data::TextRow>& chats) {
  const GenerateOptions greedy{.length = kLongestAnswer, .temperature = 0};
  std::vector<Generation> answers;
  Generator(model, greedy, data::TextEncoder::Date::kOfTheJob)
      .ForRows(chats, [&](const Generation& answer) {
        answers.push_back(answer);
        return true;
      });
  return answers;
}

/// Returns the model whose weights the run started with, or nothing.
std::string StartOfRun(const JobProto& job) {
  if (!job.checkpoint_path().empty()) return *job.checkpoint_path().rbegin();
  const LayerProto* const block = FindPretrained(job.neuralnet());
  return block != nullptr ? block->pretrained_conf().path() : "";
}

/// The run's own job serves for both models, so that they read the same prompts.
Answered AnswersBefore(const Run& run, const std::vector<data::TextRow>& chats,
                       const DeviceOptions& device) {
  io::TensorFile file = ReadModel(run.weights);
  const bool only_adapters = run.job.has_lora_conf() && run.job.lora_conf().train_fully().empty();
  if (only_adapters) {
    DropAdapters(file, run.weights.string());
    return {"Before is the model without its adapters.",
            AnswersBy(LoadForAnswers(std::move(file), run, device), chats)};
  }
  const std::string start = StartOfRun(run.job);
  if (start.empty())
    return {"There are no answers from before training, as the run started from no model."};
  try {
    io::TensorFile first =
        ReadModel(io::ModelFolder::IsAt(start) ? io::Path(start) : ModelPathIn(start), true);
    MergeAdapters(first, start);
    DropAdapters(file, run.weights.string());
    std::erase_if(file.tensors, [](const auto& entry) { return !IsStatisticName(entry.first); });
    file.tensors.merge(first.tensors);
    return {fmt::format("Before is {}.", start),
            AnswersBy(LoadForAnswers(std::move(file), run, device), chats)};
  } catch (const Error& error) {
    return {
        fmt::format("There are no answers from before training, as {} cannot be read without the "
                    "network or does not fit: {}",
                    start, error.what())};
  }
}

/// Cuts a long text between two characters.
Html Excerpt(std::string_view text) {
  constexpr size_t kMostBytes = 1500;
  if (text.size() <= kMostBytes) return Html::Of("{}", text);
  size_t end = kMostBytes;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return Html::Of("{}<small> …</small>", text.substr(0, end));
}

Html AnswerCell(const Generation& answer) {
  return Html::Of("<td>{}{}</td>", Excerpt(answer.text),
                  answer.finished ? Html() : Html::Of("<small> … (cut)</small>"));
}

}  // namespace

Html Answers(const Run& run, const DeviceOptions& device) {
  std::vector<data::TextRow> chats;
  std::vector<Generation> after;
  {
    const LoadedModel model = LoadForAnswers(ReadMergedModel(run.weights), run, device);
    chats = ModelTest(model, {}).Chats(kMostChats);
    if (chats.empty()) return {};
    after = AnswersBy(model, chats);
  }
  const Answered before = AnswersBefore(run, chats, device);
  Html rows;
  for (size_t i = 0; i < after.size(); ++i) {
    const size_t earlier = chats[i].chat.messages.size() - 2;
    rows.Add(
        "<tr><td>{}\n<small>{}{}</small></td><td>{}</td>{}{}</tr>\n", Excerpt(after[i].prompt),
        io::Path(after[i].source).filename().string(),
        earlier == 0 ? "" : fmt::format(", after {} more turn{}", earlier, earlier == 1 ? "" : "s"),
        Excerpt(after[i].expected.value_or("")),
        before.answers.empty() ? Html() : AnswerCell(before.answers[i]), AnswerCell(after[i]));
  }
  return Html::Of(
      R"(<h3>Answers <small>to held-out chats, by the likeliest tokens</small></h3><p class="note">{}</p>)"
      R"(<table class="answers"><tr><th>Prompt</th><th>Expected</th>{}<th>After</th></tr>{}</table>)",
      before.about, before.answers.empty() ? Html() : Html::Of("<th>Before</th>"), rows);
}

}  // namespace singa::report
