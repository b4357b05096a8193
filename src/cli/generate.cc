// singa generate.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/job/model.h"

namespace singa::cli {

int Generate(const Arguments& arguments) {
  // One sequence is one batch, so it gets all the threads.
  const Model model =
      Model::Load(arguments.file, {arguments.device, arguments.overrides, INT32_MAX});
  GenerateOptions options = arguments.generate;
  if (arguments.json) {
    fmt::print("{}\n", ToLine({{"prompt", options.prompt}, {"text", model.Generate(options)}}));
    return 0;
  }
  std::string pending =
      options.prompt;  // It waits for the first token, so that an error prints nothing.
  options.on_token = [&](std::string_view token) {
    fmt::print("{}{}", std::exchange(pending, ""), token);
    std::fflush(stdout);
  };
  model.Generate(options);
  fmt::print("{}\n", pending);
  return 0;
}

}  // namespace singa::cli
