#include "predict/redirect.h"

#include <algorithm>

#include "core/check.h"
#include "data/format.h"
#include "io/memory/memory_data.h"

namespace singa {

void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels,
              const std::string& encoding) {
  StoreProto& store = *input.mutable_store_conf();
  store.set_path(data);
  store.clear_label_path();
  store.clear_validation_fraction();
  store.clear_fold();
  store.set_encoding(encoding);
  if (const data::DataFormat& own = *data::FindFormat(input); !own.keeps_format) {
    std::optional<data::DataKind> kind = data::KindOfData(data);
    if (io::HasRowsInMemory(data) && own.content == data::Content::kImageFiles) kind = {own.type};
    Require(kind || !store.has_samples() || !io::IsMemoryPath(data),
            "the model was not trained on a table, so it takes arrays");
    if (!kind && !store.has_samples())  // Arrays cannot have rows of different lengths.
      kind = {std::ranges::find(data::Formats(), data::Content::kFields, &data::DataFormat::content)
                  ->type};
    const bool vague = !kind || (kind->type == own.type && kind->backend.empty());
    if (vague && own.claims != nullptr && own.claims(store))
      kind = {own.type, store.has_backend() ? store.backend() : ""};
    if (!kind)
      Fail("{}: this is neither an IDX file nor a kvfile, an image or a NumPy array",
           data.string());
    input.set_type(kind->type);
    input.clear_user_type();
    store.clear_backend();
    if (!kind->backend.empty()) store.set_backend(kind->backend);
  }
  if (labels.empty()) return;
  Require(data::FormatIs(input, &data::DataFormat::holds_arrays),
          "{}: the data of a {} holds its own labels", data.string(), LayerType_Name(input.type()));
  store.set_label_path(labels);
}

}  // namespace singa
