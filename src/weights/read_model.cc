#include "weights/read_model.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/format.h"
#include "io/folder.h"
#include "models/language_model.h"
#include "models/published_model.h"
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

void RequireModelAt(const io::Path& model) {
  const std::string name = model.string();
  if (io::IsHubName(name)) return;
  if (io::Exists(model)) {
    Require(model.extension() != ".gguf",
            "{}: singa writes GGUF and does not read it; name the model that it was made from",
            name);
    Require(model.extension() != ".conf",
            "{}: this is a job; name the run folder that `singa train` has written", name);
    return;
  }
  const std::string lowered = Lowered(name);
  const bool address = lowered.starts_with("http") && lowered.find("://") != std::string::npos;
  const bool bare = model.is_relative() && std::ranges::count(name, '/') == 1 &&
                    model.extension() != ".safetensors" && !io::Exists(model.parent_path());
  Require(!address && !bare && !lowered.starts_with("hf:"),
          "{}: there is no such file or folder; a model on the hub is named as hf:OWNER/NAME",
          name);
}

JobProto DescribeModel(const io::Path& model) {
  RequireModelAt(model);
  if (!io::ModelFolder::IsAt(model)) {
    const io::TensorFile header = io::ReadMetadata(model);
    Require(HasJob(header) || !io::Exists(model.parent_path() / "config.json"),
            "{}: this file has only weights; name its folder, which has their config.json",
            model.string());
    return JobOf(header, model.string());
  }
  const io::ModelFolder folder(model);
  return IsPeftAdapter(folder) ? JobOf(ReadModel(model), model.string())
                               : models::DescribePublished(folder);
}

io::TensorFile ReadModel(const io::Path& model, bool cached) {
  RequireModelAt(model);
  if (!io::ModelFolder::IsAt(model)) return ReadWeights(model);
  const io::ModelFolder folder(model, cached);
  const bool adapts = IsPeftAdapter(folder);
  const io::ModelFolder base = adapts ? BaseOfPeftAdapter(folder, cached) : folder;
  JobProto job = models::DescribePublished(base);
  io::TensorFile file = models::ReadParams(base);
  const LayerProto& input = job.neuralnet().layer(0);
  const bool tokenizes = data::UsesTokenizer(input);
  if (tokenizes) AddTokenizerOf(base, file);
  if (adapts) {
    Require(data::IsText(input),
            "{}: singa reads PEFT adapters only for language models; merge this one into its base",
            folder.source());
    AddPeftAdapter(folder, job, file);
    models::TakeChatSettings(folder,
                             *job.mutable_neuralnet()->mutable_layer(0)->mutable_text_conf());
    AddTokenizerOf(folder, file);
  }
  Require(!tokenizes || file.tensors.contains(kTokenizerTensor),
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
