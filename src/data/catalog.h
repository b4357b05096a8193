#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace singa {

class LayerProto;

/// Opens the files that input layers name, each once, for all the nets that share it. Any thread
/// may call it. A failure is a FieldError within the layer.
class DataCatalog {
 public:
  std::shared_ptr<const data::Dataset> Open(const LayerProto& input);
  /// What has been opened or provided for this input, or null.
  std::shared_ptr<const data::Dataset> Find(const LayerProto& input) const;

  /// Makes Open give this for that input, whatever its type.
  void Provide(const LayerProto& input, std::shared_ptr<const data::Dataset> dataset);

  /// The values of a mean_file or std_file.
  std::vector<float> Statistic(const std::string& path);
  /// Makes Statistic(path) give `values` without reading the file.
  void ProvideStatistic(const std::string& path, std::vector<float> values);
  /// Another catalog, which has opened no data yet.
  std::shared_ptr<DataCatalog> WithStatisticsOnly() const;

 private:
  mutable std::mutex mutex_;  // Guards what follows.
  std::map<std::string, std::shared_ptr<const data::Dataset>> datasets_, provided_;
  std::map<std::string, std::vector<float>> statistics_;
};

/// The shape of the samples that an input layer puts out: as written, or else from `dataset`, which
/// may be null if it is written. Throws FieldError if the two disagree.
Shape SampleShape(const LayerProto& input, const data::Dataset* dataset);

}  // namespace singa
