#include <algorithm>

#include "config/queries.h"
#include "config/reading.h"
#include "data/format.h"
#include "models/family.h"
#include "models/published_model.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/read_model.h"
#include "weights/stored_adapters.h"

namespace singa {
namespace {

/// What the input writes itself wins.
void TakeTextSettings(const TextProto& known, LayerProto& input) {
  const TextProto& own = input.text_conf();
  if (own.has_unit() && own.unit() != known.unit()) return;
  TextProto conf = known;
  if (!own.end_token_id().empty()) conf.clear_end_token_id();
  conf.MergeFrom(own);
  RequireField(!known.has_context_length() || conf.length() <= conf.context_length(),
               "text_conf.length", "length is {}, and the model takes at most {} tokens",
               conf.length(), conf.context_length());
  *input.mutable_text_conf() = std::move(conf);
}

/// `source` is the model's net. Images get their preprocessing later, as from any model.
void CompleteInput(const NetProto& source, LayerProto& input) {
  const auto text = std::ranges::find_if(source.layer(), data::IsText);
  if (text != source.layer().end() && data::IsText(input))
    TakeTextSettings(text->text_conf(), input);
  const auto table = std::ranges::find_if(source.layer(), data::TokenizesTable);
  if (table == source.layer().end() || !IsInput(input)) return;
  if (input.name() != table->name()) {
    RequireField(!data::IsTable(input), "name",
                 "the model reads its tokens from an input that is named \"{}\"", table->name());
  } else if (data::IsTable(input)) {
    TakeTextSettings(table->text_conf(), input);
  } else {
    RequireField(!data::IsText(input) && !data::ReadsImageFiles(input), "type",
                 "the model is an encoder of text, which reads the columns of a kTableInput");
  }
}

/// Recomputing the whole model at once would save nothing, so its repeated blocks do that.
void MoveRecomputing(NetProto& net, LayerProto& block) {
  const bool recomputes = block.has_recompute() ? block.recompute() : net.recompute();
  for (LayerProto& inner : *block.mutable_layer()) {
    if (!inner.has_repeat()) continue;
    recomputes ? inner.set_recompute(true) : inner.clear_recompute();
  }
  block.clear_recompute();
  if (!HasResidualBlocks(net)) net.clear_recompute();
}

/// Returns the job of the model.
JobProto Expand(LayerProto& layer, const io::Path& job_folder) {
  RequireField(layer.name() == models::kModelBlock, "name",
               "a kPretrained is named \"{}\", as the names of its weights start so",
               models::kModelBlock);
  RequireField(layer.pretrained_conf().has_path(), "pretrained_conf",
               "it needs pretrained_conf {{ path: \"hf:OWNER/NAME\" }}, or the path of a model");
  io::Path model;
  JobProto source;
  WithinField("pretrained_conf.path", "", [&] {
    model = ModelPathIn(ResolvePath(layer.pretrained_conf().path(), job_folder));
    source = DescribeModel(model);
    Require(FindPretrained(source.neuralnet()) != nullptr,
            "{}: this model has not started from a published one; copy the layers of its job, and "
            "name it in checkpoint_path",
            model.string());
  });
  models::ExpandModel(layer, *FindPretrained(source.neuralnet()));
  layer.mutable_pretrained_conf()->set_path(model);
  return source;
}

/// Whether the frozen parameters will be those of the model that `conf` has for its base.
bool KeepsBase(const JobProto& job, const PretrainedProto& conf) {
  if (!job.has_lora_conf() || !job.checkpoint_path().empty() ||
      !job.lora_conf().train_fully().empty() || !job.weights_conf().fresh().empty())
    return false;
  if (conf.path() == conf.base()) return true;
  // A run resumes without the model that it has started from.
  const auto source = IfReadable([&] { return DescribeModel(ModelPathIn(conf.path())); });
  if (!source) return true;
  const LayerProto* const block = FindPretrained(source->neuralnet());
  return block != nullptr && block->pretrained_conf().base() == conf.base() &&
         (!source->has_lora_conf() || ContinuesAdapters(job, *source));
}

}  // namespace

void NamePretrained(NetProto& net) {
  for (LayerProto& layer : *net.mutable_layer()) {
    if (models::IsUnexpandedModel(layer) && !layer.has_name()) layer.set_name(models::kModelBlock);
  }
}

void ExpandPretrained(JobProto& job, const io::Path& job_folder) {
  NetProto& net = *job.mutable_neuralnet();
  const auto at = [](int index) { return fmt::format("neuralnet.layer[{}]", index); };
  for (int i = 0; i < net.layer_size(); ++i) {
    LayerProto& layer = *net.mutable_layer(i);
    if (models::IsUnexpandedModel(layer)) {
      const JobProto source = WithinField(at(i), "", [&] { return Expand(layer, job_folder); });
      for (int k = 0; k < net.layer_size(); ++k)
        WithinField(at(k), "", [&] { CompleteInput(source.neuralnet(), *net.mutable_layer(k)); });
      MoveRecomputing(net, layer);
    }
    if (layer.pretrained_conf().has_base() && !KeepsBase(job, layer.pretrained_conf()))
      layer.mutable_pretrained_conf()->clear_base();
  }
  ForEachLayer(net, "neuralnet", [](const LayerProto& layer, const std::string& path) {
    RequireField(!models::IsUnexpandedModel(layer), path, "a kPretrained cannot be inside a block");
  });
}

}  // namespace singa
