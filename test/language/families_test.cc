// Published models: what they compute, and what is refused.

#include "language/tiny_models.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

class Family : public TinyLanguageJob, public testing::WithParamInterface<std::string> {
 protected:
  static std::vector<float> Recorded(const std::string& model, const char* what) {
    return Expected()[model][what];
  }
  const std::string adapter = GetParam() + "-lora";
};

INSTANTIATE_TEST_SUITE_P(Each, Family,
                         testing::Values("llama", "llama3", "linear", "mistral", "qwen2", "qwen3",
                                         "gpt2"),
                         [](const auto& each) { return each.param; });

TEST_P(Family, HasTheLogitsOfTransformers) {
  EXPECT_TRUE(AllNear(SomeLogits(GetParam()), Recorded(GetParam(), "logits"), 1e-4));
  EXPECT_TRUE(AllNear(SomeLogits(adapter), Recorded(adapter, "logits"), 1e-4));
}

TEST_P(Family, TrainsWithTheLossesOfPeft) {
  for (const char* packing : {"optimize.pack=true", "optimize.pack=false"})
    EXPECT_TRUE(AllNear(Train({From(adapter), packing}), Recorded(adapter, "losses"), 1e-4))
        << packing;
  EXPECT_EQ(notices, "");
}

TEST_P(Family, ComputesAndTrainsAlikeOnAGpu) {
  SINGA_NEED_DEVICE(device = "simulated:0");
  EXPECT_TRUE(AllNear(SomeLogits(adapter, {.name = device, .precision = Precision::kFloat32}),
                      Recorded(adapter, "logits"), 1e-4));
  std::vector<float> losses = Recorded(adapter, "losses");
  losses.resize(2);
  EXPECT_TRUE(AllNear(Train({From(adapter), "train_steps=2", "precision=kFloat32"}), losses, 1e-4));
}

using PublishedModel = TinyLanguageJob;

TEST_F(PublishedModel, MayHaveTheKeysOfOlderFiles) {
  auto config = nlohmann::json::parse(ReadFile("llama3/config.json"));
  config["rope_scaling"] = config["rope_parameters"];
  config["rope_theta"] = 500;
  config["rope_scaling"]["type"] = "llama3";
  for (const char* key : {"rope_theta", "rope_type"}) config["rope_scaling"].erase(key);
  for (const char* key : {"rope_parameters", "head_dim", "tie_word_embeddings"}) config.erase(key);
  WriteFile("llama3/config.json", config.dump());
  EXPECT_TRUE(AllNear(SomeLogits("llama3"), Expected()["llama3"]["logits"], 1e-4));
}

TEST_F(PublishedModel, MayLackThePrefixAndHaveMasks) {
  io::TensorFile bare;
  for (const auto& [name, tensor] : io::ReadTensors("gpt2/model.safetensors").tensors)
    bare.tensors[Replaced(name, "transformer.", "")] = tensor;
  bare.tensors["h.0.attn.bias"] = bare.tensors.at("wpe.weight");
  WriteFile("gpt2/model.safetensors", io::SerializeTensors(bare));
  EXPECT_TRUE(AllNear(SomeLogits("gpt2"), Expected()["gpt2"]["logits"], 1e-4));
  Train({From("gpt2"), "train_steps=1"});
  EXPECT_EQ(notices, "");
}

TEST_F(PublishedModel, IsRefusedForWhatWouldChangeTheArithmetic) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"llama", R"({"model_type": "gemma3"})", "\"model_type\" is \"gemma3\""},
      {"llama", R"({"architectures": ["LlamaForSequenceClassification"]})", "\"architectures\""},
      {"llama", R"({"hidden_act": "gelu"})", "\"hidden_act\" is \"gelu\""},
      {"llama", R"({"rope_parameters": {"rope_type": "yarn"}})",
       "\"rope_parameters.rope_type\" is \"yarn\""},
      {"llama", R"({"partial_rotary_factor": 0.5})", "\"partial_rotary_factor\" is 0.5"},
      {"llama", R"({"quantization_config": {"bits": 4}})", "\"quantization_config\""},
      {"llama", R"({"hidden_size": "wide"})", "\"hidden_size\" is \"wide\", and must be"},
      {"llama", R"({"hidden_size": null})", "it lacks \"hidden_size\""},
      {"qwen2",
       R"({"use_sliding_window": true, "sliding_window": 4, "layer_types": ["full_attention", "sliding_attention"]})",
       "\"use_sliding_window\""},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})",
       "\"scale_attn_by_inverse_layer_idx\""}};
  for (const auto& each : cases) {
    auto config = nlohmann::json::parse(ReadFile(TinyModels() / each[0] / "config.json"));
    config.merge_patch(nlohmann::json::parse(each[1]));
    WriteFile(each[0] + "/config.json", config.dump());
    EXPECT_TRUE(Refuses([&] { Model::Load(each[0]); }, {each[0] + "/config.json", each[2]}));
  }
  EXPECT_TRUE(Refuses([&] { Train(); }, {"job.conf:6:", "hidden_size"}));
}

TEST_F(PublishedModel, SaysWhichFileIsAmiss) {
  fs::remove("mistral/model-00002-of-00003.safetensors");
  EXPECT_TRUE(Refuses([] { Model::Load("mistral"); }, {"lacks the shard model-00002-of-00003"}));
  Edit("mistral/model.safetensors.index.json", "model-00001", "../llama/model-00001");
  EXPECT_TRUE(
      Refuses([] { Model::Load("mistral"); }, {"../llama/", "not the name of a file in it"}));
  fs::remove("qwen2/tokenizer.json");
  EXPECT_TRUE(Refuses([] { Model::Load("qwen2"); }, {"qwen2: it has no tokenizer.json"}));
  fs::rename("qwen3/model.safetensors", "qwen3/pytorch_model.bin");
  EXPECT_TRUE(Refuses([] { Model::Load("qwen3"); }, {"neither model.safetensors nor"}));
  Edit("llama3/config.json", "\"tie_word_embeddings\": false", "\"tie_word_embeddings\": true");
  EXPECT_TRUE(Refuses([] { Model::Load("llama3"); }, {"ties lm_head.weight", "values differ"}));
  Edit("llama/config.json", "\"num_hidden_layers\": 2", "\"num_hidden_layers\": 3");
  EXPECT_TRUE(Refuses([] { Model::Load("llama"); }, {"no values for model.layers.2."}));
}

TEST_F(PublishedModel, AnAdapterOfAnotherKindIsRefused) {
  const std::string plain = ReadFile("llama-lora/adapter_config.json");
  for (const char* patch :
       {R"({"use_dora": true})", R"({"rank_pattern": {"q_proj": 4}})", R"({"peft_type": "IA3"})",
        R"({"init_lora_weights": "pissa"})", R"({"future_config": {"x": 1}})"}) {
    auto config = nlohmann::json::parse(plain);
    config.merge_patch(nlohmann::json::parse(patch));
    WriteFile("llama-lora/adapter_config.json", config.dump());
    EXPECT_TRUE(Refuses([] { Model::Load("llama-lora"); },
                        {"adapter_config.json", nlohmann::json::parse(patch).begin().key()}));
  }
  WriteFile("llama-lora/adapter_config.json", Replaced(plain, "\"llama\"", "\"qwen3\""));
  EXPECT_TRUE(
      Refuses([] { Model::Load("llama-lora"); }, {"does not fit \"model.layers.0.self_attn"}));
  const ScopedVariable cache("HF_HUB_CACHE", "empty");
  WriteFile("llama-lora/adapter_config.json", Replaced(plain, "\"llama\"", "\"owner/base\""));
  EXPECT_TRUE(
      Refuses([] { Model::Load("llama-lora"); }, {"\"owner/base\" is neither a folder nor"}));
}

TEST_F(PublishedModel, AnAdapterMayHaveTheConfigOfItsBaseBesideIt) {
  fs::copy_file("llama/config.json", "llama-lora/config.json");
  EXPECT_TRUE(AllNear(SomeLogits("llama-lora"), Expected()["llama-lora"]["logits"], 1e-4));
  Edit("llama-lora/adapter_config.json", "\"r\": 2", "\"r\": 4");
  EXPECT_TRUE(Refuses([] { Model::Load("llama-lora"); }, {"does not have the rank 4"}));
  fs::copy_file("llama/model.safetensors", "llama-lora/model.safetensors");
  EXPECT_TRUE(Refuses([] { Model::Load("llama-lora"); }, {"both a whole model and an adapter"}));
}

TEST_F(PublishedModel, ARankStabilizedAdapterHasAnotherScale) {
  Edit("llama-lora/adapter_config.json", "\"use_rslora\": false", "\"use_rslora\": true");
  Edit("llama-lora/adapter_config.json", "\"lora_alpha\": 3", "\"lora_alpha\": 2.1213203436");
  EXPECT_TRUE(AllNear(SomeLogits("llama-lora"), Expected()["llama-lora"]["logits"], 1e-4));
}

}  // namespace
}  // namespace singa::test
