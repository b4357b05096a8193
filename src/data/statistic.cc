#include "data/statistic.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/dataset.h"
#include "io/formats/kvfile.h"
#include "singa/record.pb.h"

namespace singa::data {
namespace {

bool IsText(std::string_view bytes) {
  return bytes.starts_with("\xEF\xBB\xBF") || std::ranges::all_of(bytes, [](char c) {
           return (c >= ' ' && c <= '~') || c == '\t' || c == '\n' || c == '\r';
         });
}

template <typename Message>
std::vector<float> DataOf(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) return {};
  return {message.data().begin(), message.data().end()};
}

}  // namespace

std::vector<float> ReadStatistic(const io::Path& path) {
  CsvDialect line{.separators = ",;:| \t", .labelled = false};
  if (io::IsKvFile(path)) {
    std::string first;
    io::KvFile(path).Read(0, first);
    line.kvfile = true;
    // A record starts with a tag below 0x2B, and a number with none.
    const bool numbers = IsText(first) && first.front() >= '+';
    return ReadFloats(
        *(numbers ? OpenCsv(path, line) : OpenRecords(path, RecordContainer::kKvFile, false)), 0);
  }
  const std::string bytes = io::InputFile(path).ReadAll();
  if (IsText(bytes)) return ReadFloats(*OpenCsv(path, line), 0);

  std::vector<float> values = DataOf<RecordProto>(bytes);
  if (values.empty()) values = DataOf<CaffeBlob>(bytes);
  Require(!values.empty() &&
              std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "{}: this is not a kvfile, a line of numbers, a RecordProto or Caffe's binaryproto of "
          "finite values",
          path.string());
  return values;
}

}  // namespace singa::data
