#include "weights/read_model.h"

#include "core/check.h"
#include "models/language_model.h"
#include "train/checkpoint_base.h"
#include "weights/model_file.h"
#include "weights/peft_adapter.h"
#include "weights/stored_adapters.h"

namespace singa {
namespace {

void AddTokenizerOf(const io::ModelFolder& folder, io::TensorFile& file) {
  if (std::optional<std::string> json = models::FindTokenizer(folder))
    StoreTokenizer(*std::move(json), file);
}

}  // namespace

JobProto DescribeModel(const io::Path& model) {
  if (!io::ModelFolder::IsAt(model)) return JobOf(io::ReadMetadata(model), model.string());
  const io::ModelFolder folder(model);
  return IsPeftAdapter(folder) ? JobOf(ReadModel(model), model.string())
                               : models::DescribeLanguageModel(folder);
}

io::TensorFile ReadModel(const io::Path& model, bool cached) {
  if (!io::ModelFolder::IsAt(model)) return ReadWeights(model);
  const io::ModelFolder folder(model, cached);
  const bool adapts = IsPeftAdapter(folder);
  const io::ModelFolder base = adapts ? BaseOfPeftAdapter(folder, cached) : folder;
  JobProto job = models::DescribeLanguageModel(base);
  io::TensorFile file = models::ReadParams(base);
  AddTokenizerOf(base, file);
  if (adapts) {
    AddPeftAdapter(folder, job, file);
    models::TakeChatSettings(folder,
                             *job.mutable_neuralnet()->mutable_layer(0)->mutable_text_conf());
    AddTokenizerOf(folder, file);
  }
  Require(file.tensors.contains(kTokenizerTensor),
          "{}: it has no tokenizer.json; save the model again with a recent transformers",
          base.source());
  SetJob(job, file);
  return file;
}

io::TensorFile ReadMergedModel(const io::Path& model) {
  io::TensorFile file = ReadModel(model);
  MergeAdapters(file, model.string());
  return file;
}

}  // namespace singa
