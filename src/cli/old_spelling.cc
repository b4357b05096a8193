// singa -conf JOB [-resume] [-test], as SINGA 0.3 spelt it.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/job/old_settings.h"

namespace singa::cli {
namespace {

/// Where a copy of the reports goes, if the command line asks for one.
std::filesystem::path LogOf(const std::map<std::string_view, std::string>& values) {
  internal::OldSettings settings;
  if (!values.at("-singa_conf").empty())
    settings = internal::ReadOldSettings(values.at("-singa_conf"));
  std::ranges::for_each(settings.notices, PrintNotice);
  const std::string& id = values.at("-singa_job");
  const bool numbered = !id.empty() && id != "-1";
  if (numbered && id.find_first_not_of("0123456789") != std::string::npos) {
    throw InputError(fmt::format("-singa_job takes a number, not \"{}\"", id));
  }
  if (settings.log_dir.empty() && !numbered) return {};
  if (settings.log_dir.empty())
    settings.log_dir = std::filesystem::temp_directory_path() / "singa-log";
  const std::string stem = std::filesystem::path(values.at("-conf")).stem();
  return settings.log_dir / (stem + (numbered ? "-" + id : "") + ".log");
}

}  // namespace

bool IsOldSpelling(std::span<char* const> words) {
  return std::ranges::count(words, std::string_view("-conf")) > 0 && words[0][0] == '-';
}

int RunOldSpelling(std::span<char* const> words, Arguments arguments) {
  std::map<std::string_view, std::string> values = {{"-conf", ""},
                                                    {"-singa_conf", ""},
                                                    {"-singa_job", ""},
                                                    {"-host", "localhost"},
                                                    {"--device", ""}};
  bool test = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (values.contains(word)) {
      if (++i == words.size()) throw InputError(fmt::format("{} needs a value", word));
      values[word] = words[i];
    } else if (word == "-resume") {
      arguments.resume = true;
    } else if (word == "-test") {
      test = true;
    } else if (word.starts_with("--")) {
      throw InputError(
          fmt::format("{} does not go with -conf; write 'singa train JOB {}'", word, word));
    } else {
      PrintNotice(fmt::format("the argument \"{}\" has no effect", word));
    }
  }
  arguments.file = values["-conf"];
  arguments.move_aside = true;
  arguments.device.name = values["--device"];
  arguments.log = LogOf(values);
  if (values["-host"] != "localhost")
    arguments.overrides.push_back("cluster.interface=" + values["-host"]);
  if (!test) return Train(arguments);

  arguments.overrides.emplace_back("gpu=");  // As in 0.3, a test needs none.
  const Report report = Driver(ReadJob(arguments), arguments.device).Test(PrintNotice);
  Log(arguments, report);
  // On stderr, as stdout may hold what an output layer has written.
  fmt::print(stderr, "{}\n", report.ToString());
  return 0;
}

}  // namespace singa::cli
