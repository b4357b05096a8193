#pragma once

// Where the parts of a Job came from.

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "singa/job/job.h"

namespace singa {

/// What a job was made from.
struct JobOrigin {
  std::string text;
  std::vector<std::string> overrides;
  std::string source;          ///< What messages call the text.
  std::filesystem::path file;  ///< Empty if there is none.
  bool in_model = false;       ///< Then it loads no plug-in.
};

/// From Job::WithData.
struct JobFeed {
  int layer;  ///< Its index in the net.
  std::shared_ptr<DataSource> data;
};

/// Runs `work`, and turns a FieldError from it into an InputError that gives the job's line.
template <typename Work>
decltype(auto) Locating(const Job& job, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const FieldError& error) {
    const std::string place = job.Locate(error.field());
    throw InputError(place + (place.empty() ? "" : ": ") + error.what());
  }
}

}  // namespace singa
