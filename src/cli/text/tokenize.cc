// singa tokenize.

#include "singa/tools/tokenize.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/format.h"

namespace singa::cli {
namespace {

void PrintTokenTable(const TokenSequence& sequence) {
  const bool chat = !sequence.trained.empty();
  fmt::print("{}: {} tokens{}\n", sequence.source, FormatCount(std::ssize(sequence.ids)),
             chat ? fmt::format(", of which the {} with a * are trained on",
                                std::ranges::count(sequence.trained, true))
                  : "");
  for (size_t i = 0; i < sequence.ids.size(); ++i)
    fmt::print("{:>7} {} {:?}\n", sequence.ids[i], chat && sequence.trained[i] ? '*' : ' ',
               sequence.pieces[i]);
}

void PrintTokenLine(const TokenSequence& sequence) {
  Json line = {{"ids", sequence.ids}, {"source", sequence.source}};
  if (!sequence.trained.empty()) line["trained"] = sequence.trained;
  fmt::print("{}\n", ToLine(line));
}

/// The sequences of chats follow each other.
void AppendSequence(const TokenSequence& sequence, Json& all) {
  for (const int32_t id : sequence.ids) all["ids"].push_back(id);
  if (sequence.trained.empty() && !all.contains("trained")) return;
  for (size_t i = 0; i < sequence.ids.size(); ++i)
    all["trained"].push_back(!sequence.trained.empty() && sequence.trained[i]);
  all["sequences"].push_back({{"source", sequence.source}, {"tokens", sequence.ids.size()}});
}

}  // namespace

int Tokenize(const Arguments& arguments) {
  Json all = {{"ids", Json::array()}};
  const auto print = [&](const TokenSequence& sequence) {
    if (arguments.lines) {
      PrintTokenLine(sequence);
    } else if (arguments.json) {
      AppendSequence(sequence, all);
    } else {
      PrintTokenTable(sequence);
    }
  };
  TokenizeFile(arguments.file, arguments.inputs.front(), print,
               {.lines = arguments.lines,
                .pieces = !arguments.lines && !arguments.json,
                .encoding = arguments.encoding,
                .on_notice = arguments.device.on_notice});
  if (arguments.json && !arguments.lines) fmt::print("{}\n", ToLine(all));
  return 0;
}

}  // namespace singa::cli
