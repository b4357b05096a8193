#pragma once

#include "data/catalog.h"
#include "io/prototxt/prototxt.h"
#include "singa/job.pb.h"
#include "support/assertions.h"

namespace singa::test {

/// Opens inputs that are written as in a job, in a scratch folder.
class Opening : public testing::Test {
 protected:
  using Data = std::shared_ptr<const data::Dataset>;
  using Floats = std::vector<float>;
  using Purpose = DataCatalog::Purpose;

  static LayerProto Input(const std::string& text) {
    LayerProto input;
    io::ParsePrototxt("name: 'data' " + text, "the input", input);
    return input;
  }
  static Data Open(const std::string& text, Purpose purpose = Purpose::kWhole, uint64_t seed = 0) {
    return DataCatalog().Open(Input(text), purpose, seed);
  }
  /// All the samples, and then all the labels.
  static Floats Everything(const Data& data) {
    Floats all;
    for (int64_t i = 0; i < data->info().size; ++i)
      std::ranges::copy(data::ReadFloats(*data, i), std::back_inserter(all));
    std::ranges::copy(data->info().labels.values, std::back_inserter(all));
    return all;
  }

 private:
  ScratchFolder folder_;
};

}  // namespace singa::test
