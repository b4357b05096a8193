#include "cli/predict/predict_masks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/format.h"
#include "io/durable.h"

namespace singa::cli {
namespace {

std::vector<double> SharesOf(const Mask& mask, size_t classes) {
  std::vector<double> shares(classes);
  for (const int16_t each : mask.classes) ++shares[each];
  for (double& share : shares) share /= static_cast<double>(mask.classes.size());
  return shares;
}

/// Masks are often named as their pictures are, so a folder with files could lose either.
void RequireFolderForMasks(const Arguments& arguments) {
  namespace fs = std::filesystem;
  if (arguments.out.empty())
    throw InputError(arguments.file +
                     ": this model predicts masks; name a folder for them, as in -o predicted");
  if (arguments.top > 0 || !arguments.keep.empty() || !arguments.named_inputs.empty())
    throw InputError("--top, --keep and --input do not apply to masks");
  std::error_code ignored;
  if (!arguments.overwrite && fs::exists(arguments.out, ignored) &&
      !fs::is_empty(arguments.out, ignored)) {
    throw InputError(arguments.out +
                     ": this is not an empty folder; give -o another name, or add --overwrite");
  }
}

}  // namespace

void WriteMasks(const Model& model, const Arguments& arguments) {
  RequireFolderForMasks(arguments);
  const std::vector<std::string> classes = model.class_names();
  std::string pending = arguments.json ? "{\"predictions\":[" : "";
  if (!arguments.json && !arguments.jsonl) {
    pending = "input,mask";
    for (const std::string& name : classes) pending += "," + CsvCell("share_" + name);
    pending += "\n";
  }
  const std::vector<std::filesystem::path> files(arguments.inputs.begin(), arguments.inputs.end());
  model.PredictMaskFiles(files, [&](const MaskPrediction& result) {
    const std::filesystem::path path = arguments.out / result.name;
    if (std::error_code ignored; std::filesystem::equivalent(path, result.source, ignored))
      throw InputError(result.source + ": its mask would replace it; give -o another folder");
    io::MakeFolder(path.parent_path());
    io::WriteUsersFile(path, result.png);
    const std::vector<double> shares = SharesOf(result.mask, classes.size());
    fmt::print("{}", std::exchange(pending, arguments.json ? "," : ""));
    if (!arguments.json && !arguments.jsonl) {
      fmt::print("{},{},{:.6g}\n", CsvCell(result.source), CsvCell(path.string()),
                 fmt::join(shares, ","));
      return;
    }
    const Json entry = {{"input", result.source}, {"mask", path.string()}, {"shares", shares}};
    fmt::print("{}{}", ToLine(entry), arguments.jsonl ? "\n" : "");
  });
  if (arguments.json) fmt::print("{}]}}\n", pending == "," ? "" : pending);
}

}  // namespace singa::cli
