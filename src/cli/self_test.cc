// `singa devices --self-test`. A GPU's fault spoils its process, and a driver can crash or hang, so
// the checks run in children. The parent has the same list, and so knows which one is running.

#include "singa/tools/self_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cli/commands.h"
#include "cli/format.h"
#include "comm/process/child_process.h"
#include "singa/core/allocation_mode.h"

namespace singa::cli {
namespace {

using internal::SelfTest, internal::SelfTestCheck, internal::SelfTestOptions,
    internal::SelfTestResult;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

Json ToJson(const SelfTestResult& result) {
  return {{"passed", result.passed},
          {"error", result.error ? Json(*result.error) : Json()},
          {"fault", result.fault}};
}

SelfTestResult ResultFrom(const Json& json) {
  SelfTestResult result{.passed = json.at("passed"), .fault = json.at("fault")};
  if (!json.at("error").is_null()) result.error = json.at("error").get<double>();
  return result;
}

/// Prints each row as it comes, so that a run which is cut short still tells what it found.
class Scoreboard {
 public:
  explicit Scoreboard(bool json) : json_(json) {}

  void Begin(const std::string& device, std::span<const SelfTestCheck> checks) {
    device_ = device;
    for (const SelfTestCheck& check : checks) width_ = std::max(width_, check.name.size());
    if (json_) return;
    fmt::print("Testing {}\n", device);
    PrintRow("Group", "Check", "Precision", "Error", "Limit", "Verdict");
  }

  void Add(const SelfTestCheck& check, const SelfTestResult& result) {
    Json row = {{"device", device_},    {"group", check.group},
                {"check", check.name},  {"precision", NameOf(check.precision)},
                {"limit", check.limit}, {"seconds", Seconds(Clock::now() - last_).count()}};
    last_ = Clock::now();
    row.update(ToJson(result));
    rows_.push_back(std::move(row));
    if (!result.passed) {
      failures_.push_back(fmt::format("{}, {}: {} in {}: {}", device_, check.group, check.name,
                                      NameOf(check.precision), result.fault));
    }
    if (json_) return;
    const auto number = [](double x) { return x == 0 ? "0" : fmt::format("{:.1e}", x); };
    PrintRow(check.group, check.name, NameOf(check.precision),
             result.error ? number(*result.error) : "-", number(check.limit),
             result.passed ? "ok" : "FAILED: " + result.fault);
  }

  /// Returns the exit status.
  int Finish() const {
    const Seconds time = Clock::now() - start_;
    const size_t passed = rows_.size() - failures_.size();
    if (json_) {
      fmt::print("{}\n", ToLine({{"passed", failures_.empty()},
                                 {"num_passed", passed},
                                 {"num_failed", failures_.size()},
                                 {"seconds", time.count()},
                                 {"checks", rows_}}));
    } else {
      fmt::print("\n");
      for (const std::string& failure : failures_) fmt::print("Failed on {}\n", failure);
      fmt::print("{} passed and {} failed in {}\n", passed, failures_.size(), FormatDuration(time));
    }
    return failures_.empty() ? 0 : kExitFailed;
  }

 private:
  void PrintRow(const std::string& group, const std::string& check, const char* precision,
                const std::string& error, const std::string& limit,
                const std::string& verdict) const {
    fmt::print("{:<8}  {:<{}}  {:<9}  {:>7}  {:>7}  {}\n", group, check, width_, precision, error,
               limit, verdict);
    std::fflush(stdout);
  }

  bool json_;
  std::string device_;
  size_t width_ = 0;
  Json rows_ = Json::array();
  std::vector<std::string> failures_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_ = start_;
};

/// The child's side: runs the checks from `first` on, for as long as the device works.
int ReportChecks(const SelfTestOptions& options, size_t first) {
  comm::ChildProcess::FollowParent();
  const comm::Conversation parent = comm::Conversation::WithParent();
  SelfTest test(options);
  // Where even a fresh process cannot use the device, another one would do no better.
  const bool worked = test.DeviceWorks();
  for (size_t index = first; index < test.checks().size(); ++index) {
    const SelfTestResult result = test.Run(index);
    const bool lost = !result.passed && worked && !test.DeviceWorks();
    if (!parent.Send(ToLine(ToJson(result)))) throw Error("cannot report to the parent");
    if (lost) std::_Exit(0);  // Closing a broken device could crash, and the next check be blamed.
  }
  return 0;
}

/// Runs the checks of one group, in as many children as it takes.
void RunGroup(const SelfTestOptions& options, Seconds deadline, Scoreboard& board) {
  const SelfTest test(options);
  const std::span<const SelfTestCheck> checks = test.checks();
  for (size_t next = 0; next < checks.size();) {
    const size_t first = next;
    std::vector<std::string> words = {
        "devices", "--self-test", "--device",      options.device,
        "--only",  options.only,  "--report-from", std::to_string(first)};
    if (options.quick) words.emplace_back("--quick");
    comm::ChildProcess child({.arguments = std::move(words)});
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(deadline);
    while (const std::optional<std::string> report = child.conversation().Receive(wait)) {
      if (next < checks.size()) board.Add(checks[next++], ResultFrom(Json::parse(*report)));
    }
    const std::string failure =
        child.conversation().ended()
            ? child.Reap()
            : fmt::format("was killed after {} s without an answer", deadline.count());
    if (failure.empty() && next > first) continue;
    const std::string fault =
        "the process " + (failure.empty() ? "ended without a report" : failure);
    const SelfTestCheck closing{.group = checks.front().group, .name = "closing the device"};
    board.Add(next < checks.size() ? checks[next++] : closing, {.fault = fault});
  }
}

}  // namespace

int TestDevices(const Arguments& arguments) {
  const SelfTestOptions options{arguments.device.name, arguments.quick, arguments.only};
  if (arguments.report_from) return ReportChecks(options, *arguments.report_from);

  const AllocationMode mode = AllocationMode::Parse(
      options.device.empty() ? "cuda:all" : options.device, arguments.device.on_notice);
  Scoreboard board(arguments.json);
  for (const std::string& device : mode.LocalDevices()) {
    const SelfTest test({device, arguments.quick, arguments.only});
    board.Begin(device, test.checks());
    std::string group;
    for (const SelfTestCheck& check : test.checks()) {
      if (std::exchange(group, check.group) == check.group) continue;
      RunGroup({device, arguments.quick, arguments.only.empty() ? group : arguments.only},
               Seconds(arguments.timeout), board);
    }
  }
  return board.Finish();
}

}  // namespace singa::cli
