#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "singa/core/error.h"
#include "singa/core/export.h"
#include "singa/data/data_source.h"

namespace singa {

struct JobFeed;
struct JobOrigin;
class JobProto;

/// A job that has been read, overridden, brought to today's spelling and checked field by field.
/// It never changes, copies are cheap, and threads may share one. Reading it loads the plug-ins
/// that it names, and so runs their code. Register your own classes before.
class SINGA_API Job {
 public:
  /// Each override is "path=value", as in "updater.momentum=0.9" or
  /// "layer.conv1.convolution_conf.num_filters=64". Throws InputError with the line and column.
  static Job FromFile(const std::filesystem::path& path,
                      std::span<const std::string> overrides = {});
  /// `source` is what messages call the text.
  static Job FromString(const std::string& text, std::span<const std::string> overrides = {},
                        const std::string& source = "job");

  /// The same job, in which an input layer of any type reads `data`. Of inputs with one name, pick
  /// one as in "data@train", "data@val" or "data@test". Throws InputError if there is not just one.
  [[nodiscard]] Job WithData(const std::string& input, std::shared_ptr<DataSource> data) const;

  /// Include "singa/job.pb.h" to look inside.
  const JobProto& proto() const;
  /// A job file that says the same.
  std::string ToString() const;
  /// One message for each field that was written and has no effect.
  const std::vector<std::string>& notices() const;

  // Internal.
  explicit Job(JobOrigin origin);
  const JobOrigin& origin() const;
  std::span<const JobFeed> feeds() const;
  /// Where a field such as "neuralnet.layer[2].type" was written, as in "job.conf:12:3".
  std::string Locate(const std::string& field) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace singa
