#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "io/memory/memory_data.h"
#include "singa/c_api.h"

namespace singa::c_api {

using Files = std::vector<io::Path>;
using Images = std::vector<std::string_view>;

struct Texts {
  std::span<const char* const> firsts, seconds;
};

/// The one path that a job or a test reads some data by, for as long as this lives.
class DataPath {
 public:
  /// Throws InputError for data that only a prediction takes.
  explicit DataPath(const SingaData& data);

  const io::Path& path() const { return memory_ ? memory_->path() : file_; }
  bool in_memory() const { return memory_ != nullptr; }

 private:
  io::Path file_;
  std::unique_ptr<const io::MemoryPath> memory_;
};

}  // namespace singa::c_api

struct SingaData {
  std::variant<singa::c_api::Files, singa::io::MemoryData, singa::c_api::Texts,
               singa::c_api::Images>
      content;
};
