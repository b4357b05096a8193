#pragma once

// What a model's safetensors file holds besides the parameters. docs/formats.md describes it.

#include <optional>
#include <string>

#include "data/catalog.h"
#include "io/formats/safetensors.h"
#include "net/net_setup.h"
#include "weights/run_files.h"

namespace singa {

class JobProto;

/// A run folder stands for its refit, else its best model, else its last, and a checkpoint for the
/// model in it. A published model stands for itself, by its absolute path or with the hub's commit,
/// and so does its index of shards. Throws InputError for a run that has not finished.
io::Path ModelPathIn(const io::Path& path);

/// The part of a model that does not change during a run: the job, with the shapes and vocabularies
/// that it left to its data, and the statistics that it read from files. It has no path of this
/// machine. Throws FieldError within the job.
io::TensorFile StartModelFile(const JobProto& job, const NeuralNet& train_net);

/// Throws Error if one that the file has is not.
void RequireFiniteParams(const io::TensorFile& file, const ParamStore& params, int64_t step);

/// Adds the weights as they are at `step`, with `gathered` as for StoreTensors. Throws Error if a
/// parameter is not finite.
io::TensorFile FinishModelFile(io::TensorFile file, const NeuralNet& train_net, int64_t step,
                               const io::TensorFile& gathered = {});

/// What a model says about itself.
struct ModelInfo {
  std::string job;  ///< As today's format has it.
  int64_t step = 0;
};

/// Throws InputError, starting with `source`, unless the file is a model that this version reads.
ModelInfo ReadModelInfo(const io::TensorFile& file, const std::string& source);
/// The same for its job.
JobProto JobOf(const io::TensorFile& file, const std::string& source);
bool HasJob(const io::TensorFile& file);
/// Makes the file a model with that job, at step 0 unless it has a step.
void SetJob(const JobProto& job, io::TensorFile& file);

/// Notes, and tells, that the model's run started from other weights than random ones.
void MarkAsFineTuned(io::TensorFile& file);
bool IsFineTuned(const io::TensorFile& file);

/// Notes that the model was refit after a run that validated up to `last_step`.
void MarkAsRefit(int64_t last_step, io::TensorFile& file);
/// Returns that step. Nothing for any other model, and for a file that cannot be read.
std::optional<int64_t> RefitAfter(const io::Path& model);
/// If `model` is a run's refit, returns that run's best model, which has not seen the validation
/// samples. Otherwise, and if that is gone, nothing.
std::optional<io::Path> BestBesideRefit(const io::Path& model);

/// The tensor with the bytes of a model's tokenizer.json.
inline constexpr const char* kTokenizerTensor = "text:tokenizer";
void StoreTokenizer(std::string json, io::TensorFile& file);
/// Hands the model's tokenizer to `catalog`, if it has one.
void ProvideTokenizer(const io::TensorFile& file, DataCatalog& catalog);

/// Throws InputError, naming the plug-in, if a layer of the model is of a type that is not
/// registered.
void RequireUserLayers(const io::TensorFile& file, const std::string& source);

/// Whether a tensor of that name is a statistic of the data or the tokenizer, and not a parameter.
bool IsStatisticName(const std::string& name);

/// The values of a mean_file or std_file of the model's job. Empty if prediction does not read it,
/// and so the model lacks it.
std::vector<float> StatisticIn(const io::TensorFile& file, const JobProto& job,
                               const std::string& path);

/// Hands the model's statistics and tokenizer to `catalog`, so that its inputs need no other file.
void ProvideStatistics(const io::TensorFile& file, const JobProto& job, DataCatalog& catalog);

}  // namespace singa
