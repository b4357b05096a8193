#include "predict/redirect.h"

#include "core/check.h"
#include "data/image/image_list.h"
#include "io/folder.h"
#include "io/formats/idx.h"
#include "io/formats/image.h"
#include "io/formats/kvfile.h"

namespace singa {

DataKind KindOfData(const io::Path& data) {
  if (io::IsFolder(data)) {
    if (io::Exists(data / "shard.dat")) return {kRecordInput};
    if (io::Exists(data / "data.mdb")) return {kRecordInput, "lmdb"};
    if (io::Exists(data / "data_batch_1.bin")) return {kRecordInput, "cifar10"};
    if (io::Exists(data / "fine_label_names.txt")) return {kRecordInput, "cifar100"};
    return {kImageInput};
  }
  const std::string start = io::StartOf(data);
  if (io::IsImage(start) || data::HasImageEnding(data)) return {kImageInput};
  if (start.starts_with("\x93NUMPY") ||
      (start.starts_with("PK\x03\x04") && data.extension() == ".npz"))
    return {kArrayInput};
  if (io::IsIdx(data)) return {kIdxInput};
  return {io::IsKvFile(data) ? kRecordInput : kUserInput};
}

void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels,
              const std::string& encoding) {
  StoreProto& store = *input.mutable_store_conf();
  store.set_path(data);
  store.clear_label_path();
  store.clear_validation_fraction();
  store.set_encoding(encoding);
  const LayerType own = input.type();
  if (own != kTextInput && own != kCSVInput && own != kTableInput) {
    DataKind kind = KindOfData(data);
    // Nothing tells a shard from a kvfile, one of CIFAR's batches from noise, or a list from other
    // text.
    const bool vague =
        kind.type == kUserInput || (kind.type == kRecordInput && kind.backend.empty());
    if (vague && own == kRecordInput &&
        (store.backend() == "shard" || store.backend().starts_with("cifar")))
      kind = {own, store.backend()};
    if (kind.type == kUserInput && own == kImageInput) kind.type = own;
    Require(kind.type != kUserInput,
            "{}: this is neither an IDX file nor a kvfile, an image or a NumPy array",
            data.string());
    input.set_type(kind.type);
    input.clear_user_type();
    store.clear_backend();
    if (!kind.backend.empty()) store.set_backend(kind.backend);
  }
  if (labels.empty()) return;
  Require(
      input.type() == kIdxInput || input.type() == kArrayInput, "{}: {} holds its own labels",
      data.string(),
      input.type() == kRecordInput ? "a kvfile" : "the data of a " + LayerType_Name(input.type()));
  store.set_label_path(labels);
}

}  // namespace singa
