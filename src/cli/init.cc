// singa init.

#include "singa/tools/init.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/replace_file.h"

namespace singa::cli {

int Init(const Arguments& arguments) {
  const std::filesystem::path file = arguments.out;
  std::error_code ignored;
  if (std::filesystem::exists(file, ignored))
    throw InputError(
        fmt::format("{}: this file exists; remove it, or give -o another name", arguments.out));
  const ReplacedFile target{file, "job", "-o"};
  target.RequireExpendable();
  InitOptions options = arguments.init;
  options.encoding = arguments.encoding;
  if (file.stem() != "job") options.name = file.stem().string();
  const NewJob job = InitJob(options);
  target.Write(job.text);
  if (arguments.json) {
    fmt::print("{}\n", ToLine({{"file", arguments.out}, {"findings", job.findings}}));
    return 0;
  }
  for (const std::string& finding : job.findings) fmt::print("- {}\n", finding);
  fmt::print("Wrote {0}. Next: singa train {0}\n", arguments.out);
  return 0;
}

}  // namespace singa::cli
