#include <set>

#include "config/queries.h"
#include "config/reading.h"
#include "data/format.h"
#include "net/passes/passes.h"
#include "net/user/user_types.h"

namespace singa {
namespace {

class Finder {
 public:
  explicit Finder(const JobProto& job) {
    CheckSchedule(job);
    Note(!job.plugin().empty() && !CanLoadPlugins(), "", "plugin",
         "where libsinga is linked statically");
    const AlgProto& alg = job.train_one_batch();
    Note(alg.has_user_conf() && alg.alg() != kUserAlg, "train_one_batch", "user_conf",
         "without user_alg");
    Note(alg.has_cd_conf(), "train_one_batch", "cd_conf", "without an RBM");
    Note(job.neuralnet().partition_dim() != 0 && job.neuralnet().auto_partition(), "neuralnet",
         "partition_dim", "with auto_partition");
    const UpdaterProto& updater = job.updater();
    Note((updater.clip_low() != 0 || updater.clip_high() != 0) &&
             updater.clip_high() <= updater.clip_low(),
         "updater", "clip_high", "unless it is above clip_low");
    ForEachTrainingLayer(job.neuralnet(), "", [this](const LayerProto& layer, const std::string&) {
      if (data::IsText(layer) && !layer.text_conf().contiguous()) shuffles_text_ = true;
    });
    ForEachLayer(job.neuralnet(), "neuralnet",
                 [this](const LayerProto& layer, const std::string& at) { CheckLayer(layer, at); });
    CheckPlaces(job.neuralnet());
    CheckRecomputing(job);
    if (job.has_lora_conf() && !HasFirstWeights(job)) {
      notices_.push_back({"lora_conf",
                          "lora_conf freezes the net, and no weights are loaded into it; give "
                          "--weights, or a checkpoint_path"});
    }
  }

  std::vector<FieldNotice> notices() && { return std::move(notices_); }

 private:
  void Note(bool idle, const std::string& at, const char* field, const char* why) {
    if (idle)
      notices_.push_back({JoinPath(at, field), fmt::format("{} has no effect {}", field, why)});
  }

  void CheckSchedule(const JobProto& job) {
    const bool tests = Evaluates(job, NetPhase::kTest);
    const bool validates = Evaluates(job, NetPhase::kValidation);
    const char* no_test =
        "without a test, which needs an input with `include: kTest`, and test_steps not 0";
    const char* no_validation =
        "without validation, which needs an input with `include: kVal` or a validation_fraction, "
        "and validate_steps not 0";
    Note(!tests && job.test_steps() > 0, "", "test_steps", no_test);
    Note(!tests && job.test_freq() > 0, "", "test_freq", no_test);
    Note(!validates && job.validate_steps() > 0, "", "validate_steps", no_validation);
    Note(!validates && job.validate_freq() > 0, "", "validate_freq", no_validation);
    Note(job.early_stop_patience() > 0 && (!validates || job.validate_freq() == 0), "",
         "early_stop_patience", validates ? "without validate_freq" : no_validation);
    Note(job.has_average_after() && (!validates || job.validate_freq() == 0), "", "average_after",
         validates ? "without validate_freq" : no_validation);
    Note(job.has_best_metric() && !validates, "", "best_metric", no_validation);
    Note(job.has_calibration() && !validates, "", "calibration", no_validation);
    Note(job.refit() && !Refits(job), "", "refit", "unless a validation_fraction validates");
    Note(job.has_best_mode() && !job.has_best_metric(), "", "best_mode", "without best_metric");
    Note(job.disp_after() > 0 && job.disp_freq() == 0, "", "disp_after", "without disp_freq");
    Note(job.test_after() > 0 && job.test_freq() == 0, "", "test_after", "without test_freq");
    Note(job.validate_after() > 0 && job.validate_freq() == 0, "", "validate_after",
         "without validate_freq");
    Note(job.checkpoint_after() > 0 && job.checkpoint_freq() == 0, "", "checkpoint_after",
         "without checkpoint_freq");
  }

  void CheckRecomputing(const JobProto& job) {
    const bool keeps_all = job.debug() || !job.optimize().reuse_memory();
    const char* const kept = "with debug, or without optimize.reuse_memory";
    Note(job.neuralnet().recompute() && (keeps_all || !HasResidualBlocks(job.neuralnet())),
         "neuralnet", "recompute",
         keeps_all ? kept : "without residual blocks; write it in the blocks to recompute");
    ForEachLayer(job.neuralnet(), "neuralnet", [&](const LayerProto& layer, const std::string& at) {
      Note(layer.recompute() && keeps_all, at, "recompute", kept);
    });
  }

  void CheckPlaces(const NetProto& net) {
    std::set<const LayerProto*> trained;
    ForEachTrainingLayer(
        net, "", [&](const LayerProto& layer, const std::string&) { trained.insert(&layer); });
    ForEachLayer(net, "neuralnet", [&](const LayerProto& layer, const std::string& at) {
      const bool splits = layer.has_partition_dim() && layer.partition_dim() != 0;
      const char* const field = layer.has_location() ? "location" : "partition_dim";
      if (!trained.contains(&layer)) {
        Note(splits || layer.has_location(), at, field,
             "outside training, which an evaluation follows");
      } else if (IsOutput(layer)) {
        Note(splits || layer.has_location(), at, field,
             "on an output, which the first worker writes");
      } else {
        Note(splits && IsInput(layer), at, "partition_dim",
             "on an input, as each worker reads what it needs");
      }
    });
  }

  void CheckLayer(const LayerProto& layer, const std::string& at) {
    const PoolingProto& pooling = layer.pooling_conf();
    Note(pooling.has_count_padding() && pooling.pool() == PoolingProto::MAX, at + ".pooling_conf",
         "count_padding", "with MAX");
    const RecurrentProto& recurrent = layer.recurrent_conf();
    Note(recurrent.dropout_ratio() > 0 && recurrent.num_layers() == 1, at + ".recurrent_conf",
         "dropout_ratio", "with one layer, as it is between layers");
    if (recurrent.carry_state() && shuffles_text_) {
      notices_.push_back({at + ".recurrent_conf.carry_state",
                          "carry_state leads from one window to an unrelated one; give the input "
                          "text_conf { contiguous: true }"});
    }
    Note(layer.attention_conf().has_rope() && !layer.attention_conf().rotary(),
         at + ".attention_conf", "rope", "with rotary: false");
    Note(layer.dummy_conf().shape_size() > 0, at + ".dummy_conf", "shape", "without input: true");
    const RandomInputProto& random = layer.random_conf();
    const bool ranged = random.values() == RandomInputProto::kReals ||
                        random.values() == RandomInputProto::kIntegers;
    Note(!ranged && (random.has_low() || random.has_high()), at + ".random_conf",
         random.has_low() ? "low" : "high", "without kReals or kIntegers");
    if (!IsInput(layer)) return;
    const StoreProto& store = layer.store_conf();
    Note(!store.has_samples() && (store.mean_value_size() + store.std_value_size() > 0 ||
                                  store.has_mean_file() || store.has_std_file()),
         at + ".store_conf", store.mean_value().empty() ? "std_value" : "mean_value",
         "on fields, and no layer reads the samples");
    const bool trains = InPhase(layer, kTrain);
    const char* in_order = "in evaluation, which reads every sample in order";
    Note(!trains && store.has_shuffle() && store.shuffle(), at + ".store_conf", "shuffle",
         in_order);
    Note(store.random_skip() > 0 && !(trains && store.shuffle()), at + ".store_conf", "random_skip",
         trains ? "with shuffle: false" : in_order);
    if (data::IsText(layer) || data::IsTable(layer)) CheckUnit(layer, at + ".text_conf");
    const bool contiguous = layer.text_conf().contiguous();
    Note(contiguous && (store.random_skip() > 0 || (store.has_shuffle() && store.shuffle())),
         at + ".store_conf", store.random_skip() > 0 ? "random_skip" : "shuffle",
         "with contiguous: true");
    Note(store.has_lmdb_order() && store.backend() != "lmdb", at + ".store_conf", "lmdb_order",
         "without the backend \"lmdb\"");
    Note(!trains && layer.has_augment_conf(), at, "augment_conf", "outside training");
    Note(!trains && store.validation_fraction() > 0, at + ".store_conf", "validation_fraction",
         "outside training");
  }

  /// The fields from tokenizer_path on are for kTokenizer, and those before for the other units.
  void CheckUnit(const LayerProto& input, const std::string& at) {
    std::vector<const google::protobuf::FieldDescriptor*> written;
    TextProto::GetReflection()->ListFields(input.text_conf(), &written);
    const bool rows = data::HasRowsOfText(input);
    for (const auto* field : written) {
      if (data::IsTable(input)) {
        const bool used = field->number() <= TextProto::kLengthFieldNumber ||
                          field->number() == TextProto::kTokenizerPathFieldNumber ||
                          field->number() == TextProto::kContextLengthFieldNumber;
        Note(!used || !data::TokenizesTable(input), at, std::string(field->name()).c_str(),
             used ? "on a table, without kTokenizer" : "on a table");
        continue;
      }
      const bool for_rows = field->number() >= TextProto::kTokenizerPathFieldNumber;
      Note(field->number() > TextProto::kLengthFieldNumber && for_rows != rows, at,
           std::string(field->name()).c_str(), rows ? "with kTokenizer" : "without kTokenizer");
    }
  }

  std::vector<FieldNotice> notices_;
  bool shuffles_text_ = false;
};

}  // namespace

std::vector<FieldNotice> FindIdleFields(const JobProto& job) { return Finder(job).notices(); }

}  // namespace singa
