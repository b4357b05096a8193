// singa generate.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/job/model.h"

namespace singa::cli {
namespace {

GenerateOptions GenerateOptionsOf(const Arguments& arguments) {
  if (arguments.system && !arguments.chat && arguments.prompts.empty())
    throw InputError("--system starts a chat, so it needs --chat or --prompts");
  GenerateOptions options = arguments.generate;
  if (arguments.system) options.chat.push_back({"system", *arguments.system});
  if (arguments.chat) options.chat.push_back({"user", *arguments.chat});
  return options;
}

Json JsonOfGeneration(const Generation& result) {
  Json entry = {{"prompt", result.prompt},
                {"text", result.text},
                {"tokens", result.tokens},
                {"finished", result.finished}};
  if (!result.source.empty()) entry["source"] = result.source;
  if (result.expected) entry["expected"] = *result.expected;
  return entry;
}

/// Flushes first, so that on a terminal the note follows the text.
void NoteIfTruncated(const Generation& result, int64_t length) {
  std::fflush(stdout);
  if (!result.truncated) return;
  PrintNotice(fmt::format(
      "{}{}the text did not end by itself, and was cut after {} token{} {}", result.source,
      result.source.empty() ? "" : ": ", result.tokens, result.tokens == 1 ? "" : "s",
      result.tokens == length ? "by --length" : "because the model's context is full"));
}

void GenerateForFile(const Model& model, const GenerateOptions& options,
                     const Arguments& arguments) {
  const char* gap = "";
  model.GenerateFile(arguments.prompts, options, [&](const Generation& result) {
    if (arguments.json) {
      fmt::print("{}\n", ToLine(JsonOfGeneration(result)));
    } else {
      fmt::print("{}> {}\n{}\n", std::exchange(gap, "\n"), result.prompt, result.text);
    }
    NoteIfTruncated(result, options.length);
    return std::ferror(stdout) == 0;
  });
}

}  // namespace

int Generate(const Arguments& arguments) {
  GenerateOptions options = GenerateOptionsOf(arguments);
  // There is one batch at a time, so it gets all the threads.
  const Model model = Model::Load(arguments.file, {.device = arguments.device,
                                                   .overrides = arguments.overrides,
                                                   .threads_per_batch = INT32_MAX,
                                                   .encoding = arguments.encoding});
  if (!arguments.prompts.empty()) {
    GenerateForFile(model, options, arguments);
    return 0;
  }
  // The prompt waits for the first token, so that an error prints nothing.
  std::string pending = options.prompt;
  if (!arguments.json) {
    options.on_token = [&](std::string_view token) {
      fmt::print("{}{}", std::exchange(pending, ""), token);
      std::fflush(stdout);
    };
  }
  const Generation result = model.GenerateOne(options);
  fmt::print("{}\n", arguments.json ? ToLine(JsonOfGeneration(result)) : pending);
  NoteIfTruncated(result, options.length);
  return 0;
}

}  // namespace singa::cli
