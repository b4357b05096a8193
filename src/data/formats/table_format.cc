#include "data/formats/registered.h"
#include "data/table/table_rows.h"

namespace singa::data {
namespace {

std::shared_ptr<Dataset> OpenTableInput(LayerProto& input) {
  return OpenTable(input, TypedTable::Open(input));
}

}  // namespace

DataFormat TableFormat() {
  return {.type = kTableInput,
          .content = Content::kTable,
          .open = OpenTableInput,
          .label_hint = [](const LayerProto&) -> std::string {
            return "name its column in table_conf.target";
          },
          .keeps_format = true,
          .depends_on_layer = true};
}

}  // namespace singa::data
