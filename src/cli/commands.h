#pragma once

// Each command prints its results to stdout and all else to stderr, and returns the exit status.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "singa/job/driver.h"
#include "singa/job/model.h"
#include "singa/tools/init.h"
#include "singa/tools/onnx.h"

namespace singa::cli {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitStopped = 75;
inline constexpr int kExitInterrupted = 130;

/// The command line. An option means the same to every command that takes it.
struct Arguments {
  std::string file;  ///< The job or the model.
  std::vector<std::string> inputs;
  std::vector<std::string> overrides;
  std::vector<std::string> plugins;
  DeviceOptions device;
  ClusterOptions cluster{.program = "/proc/self/exe", .join_launcher = true};
  std::string out, weights, labels, graph, trace, encoding;
  bool resume = false;
  bool overwrite = false;
  bool move_aside = false;
  std::filesystem::path log;  ///< Gets a copy of the reports, unless it is empty.
  GenerateOptions generate;
  std::optional<std::string> chat, system;
  std::string prompts;
  bool test_answers = false;
  bool importance = false;
  int folds = 0;
  bool lines = false;
  InitOptions init;
  bool json = false;
  bool jsonl = false;
  int64_t top = 0;
  std::vector<std::string> keep, outputs, named_inputs;
  bool embed = false;
  bool no_test = false;
  bool layers = false;
  bool gradients = false;
  double gpu_gib = 0;
  double seconds = 3;
  ImportOptions import_options;
  std::string format, dtype;

  bool self_test = false;
  bool quick = false;
  std::string only;
  double timeout = 120;
  std::optional<size_t> report_from;  ///< Makes this process a child of the self-test.
};

/// The job with --set and --weights applied.
Job ReadJob(const Arguments& arguments);
/// Adds a report to `arguments.log`. A log that cannot be written does not stop the run.
void Log(const Arguments& arguments, const Report& report);

int Init(const Arguments& arguments);
int Train(const Arguments& arguments);
int Test(const Arguments& arguments);
int Predict(const Arguments& arguments);
int Generate(const Arguments& arguments);
int Tokenize(const Arguments& arguments);
int Check(const Arguments& arguments);
int Bench(const Arguments& arguments);
int WriteReport(const Arguments& arguments);
int Import(const Arguments& arguments);
int Export(const Arguments& arguments);
int Devices(const Arguments& arguments);
int Layers(const Arguments& arguments);
/// `words` are the command line's, after the program.
bool IsOldSpelling(std::span<char* const> words);
int RunOldSpelling(std::span<char* const> words, Arguments arguments);
/// What Devices does with --self-test.
int TestDevices(const Arguments& arguments);

}  // namespace singa::cli
