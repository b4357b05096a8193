// A DataSource, which DataCatalog is given before the input is opened.

#include "core/check.h"
#include "data/formats/registered.h"

namespace singa::data {
namespace {

std::shared_ptr<Dataset> RefuseMissingSource(LayerProto& /*input*/) {
  FailField(
      "",
      "it has no data; name a registered DataSource in its user_type, or feed it from a program");
}

}  // namespace

DataFormat UserFormat() {
  return {
      .type = kUserInput,
      .open = RefuseMissingSource,
      .label_hint = [](const LayerProto&) -> std::string { return "give its data source some"; }};
}

}  // namespace singa::data
