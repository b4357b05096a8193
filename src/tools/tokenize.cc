#include "singa/tools/tokenize.h"

#include <algorithm>

#include "core/check.h"
#include "data/format.h"
#include "data/text/chat/corpus_files.h"
#include "data/text/token_rows.h"
#include "io/formats/json_objects.h"
#include "io/memory_budget.h"
#include "models/language_model.h"
#include "models/published_model.h"
#include "predict/token_predictor.h"
#include "train/checkpoint_base.h"
#include "weights/model_file.h"
#include "weights/peft_adapter.h"

namespace singa {
namespace {

/// What turns a model's texts into tokens.
struct TextSide {
  std::shared_ptr<const data::Vocabulary> vocabulary;
  TextProto conf;
};

/// Only chats need its config.json, so a text can be tokenized for a family that singa lacks.
TextSide TextSideOfFolder(const io::ModelFolder& folder, bool for_chats) {
  const io::ModelFolder base = IsPeftAdapter(folder) ? BaseOfPeftAdapter(folder) : folder;
  std::optional<std::string> json = models::FindTokenizer(folder);
  if (!json) json = models::FindTokenizer(base);
  if (!json) Fail("{}: it has no tokenizer.json", base.source());
  TextSide side{std::make_shared<const data::Vocabulary>(std::make_shared<const data::Tokenizer>(
                    *std::move(json), folder.source() + "/tokenizer.json")),
                {}};
  side.conf.set_unit(TextProto::kTokenizer);
  side.conf.set_length(INT32_MAX);
  if (!for_chats) return side;
  if (base.Find("config.json"))
    side.conf = models::DescribePublished(base).neuralnet().layer(0).text_conf();
  models::TakeChatSettings(folder, side.conf);
  return side;
}

TextSide TextSideOfFile(const io::Path& model) {
  io::TensorFile file = io::ReadTensors(model);
  const JobProto job = JobOf(file, model.string());
  const auto input = std::ranges::find_if(job.neuralnet().layer(), [](const LayerProto& layer) {
    return data::IsText(layer) || data::TokenizesTable(layer);
  });
  Require(input != job.neuralnet().layer().end(), "{}: it is no model of text, so it has no tokens",
          model.string());
  if (data::UsesTokenizer(*input) && !file.tensors.contains(kTokenizerTensor))
    JoinBase(file, model);
  DataCatalog catalog;
  ProvideTokenizer(file, catalog);
  TextSide side{catalog.VocabularyOf(*input), input->text_conf()};
  Require(side.vocabulary != nullptr, "{}: it has no vocabulary", model.string());
  return side;
}

bool IsPublished(const io::Path& model) {
  return io::ModelFolder::IsAt(model) ||
         (io::Exists(model / "tokenizer.json") && !io::Exists(model / kModelFileName));
}

using OnSequence = std::function<void(TokenSequence)>;

void TokenizeChats(const TextSide& side, const io::Path& file, const TokenizeOptions& options,
                   const OnSequence& emit) {
  const data::TextEncoder encoder(side.vocabulary, side.conf);
  data::ForEachTextRow(file, options.encoding, [&](const data::TextRow& row) {
    if (row.chat.messages.empty()) {
      emit({.source = row.place, .ids = side.vocabulary->Encode(row.text, row.place)});
      return;
    }
    std::vector<data::LabelledTokens> sequences = encoder.EncodeChat(row);
    const int64_t positions = data::PositionsOf(sequences);
    const bool too_long = positions > side.conf.length();
    if (too_long && options.on_notice)
      options.on_notice(
          fmt::format("{}: training leaves it out, as it has {} tokens, and text_conf.length is {}",
                      row.place, positions, side.conf.length()));
    for (auto& [ids, trained] : sequences) {
      if (too_long) trained.assign(trained.size(), false);
      if (!trained.empty()) trained.front() = false;  // No token comes before it.
      emit({.source = row.place, .ids = std::move(ids), .trained = std::move(trained)});
    }
  });
}

void TokenizeLines(const data::Vocabulary& vocabulary, const io::Path& file,
                   const std::string& encoding, const OnSequence& emit) {
  constexpr std::string_view kExample = R"({"text": "Hello."})";
  io::TextStream stream(file, encoding);
  io::JsonObjectReader reader(stream, kExample);
  while (const std::optional<std::string_view> written = reader.Next()) {
    const std::string place = fmt::format("{}:{}", stream.source(), stream.line());
    const nlohmann::ordered_json row = io::ParseOrderedJson(*written, place);
    Require(row.contains("text") && row["text"].is_string(), "{}: a row must have a text, as in {}",
            place, kExample);
    emit({.source = place,
          .ids = vocabulary.Encode(row["text"].get_ref<const std::string&>(), place)});
  }
}

std::vector<int32_t> TokensOfWholeFile(const TextSide& side, const io::Path& file,
                                       const std::string& encoding) {
  if (side.vocabulary->unit() == data::Vocabulary::Unit::kIds)
    return data::ReadCorpus(file, side.conf, side.vocabulary, encoding)->tokens;
  const io::InputFile input(file);
  io::RequireMemory(file.string(), input.size() * (1 + sizeof(int32_t)));
  return side.vocabulary->Encode(
      encoding.empty() ? input.ReadAll() : io::ReadEncodedText(input, encoding), file.string());
}

/// Whoever tokenizes JSON or a table most likely wants to see how it would be trained on.
void NoteIfNotRows(const io::Path& file, const TokenizeOptions& options) {
  if (!options.on_notice || !data::HoldsRows(file)) return;
  try {
    data::ForEachTextRow(file, options.encoding, [](const data::TextRow&) {});
  } catch (const InputError& error) {
    options.on_notice(fmt::format(
        "the file is tokenized as one text, and training would refuse its rows: {}", error.what()));
  }
}

}  // namespace

void TokenizeFile(const std::filesystem::path& model, const std::filesystem::path& file,
                  const std::function<void(const TokenSequence&)>& on_sequence,
                  const TokenizeOptions& options) {
  const auto has_chats = [&] {
    return data::KindOfTextRows(file, options.encoding) == data::TextKind::kChats;
  };
  const TextSide side = IsPublished(model) ? TextSideOfFolder(io::ModelFolder(model), has_chats())
                                           : TextSideOfFile(ModelPathIn(model));
  const auto emit = [&](TokenSequence sequence) {
    for (size_t i = 0; options.pieces && i < sequence.ids.size(); ++i)
      sequence.pieces.push_back(TextOfToken(*side.vocabulary, sequence.ids[i]));
    on_sequence(sequence);
  };
  if (side.conf.unit() == TextProto::kTokenizer && has_chats()) {
    TokenizeChats(side, file, options, emit);
  } else if (options.lines) {
    TokenizeLines(*side.vocabulary, file, options.encoding, emit);
  } else {
    NoteIfNotRows(file, options);
    emit({.source = file.string(), .ids = TokensOfWholeFile(side, file, options.encoding)});
  }
}

}  // namespace singa
