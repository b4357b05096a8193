// Exporting GGUF. scripts/check_exports.py has llama.cpp run such files.

#include <cmath>
#include <cstring>

#include "hub/encoding.h"
#include "io/formats/float16.h"
#include "tools/language_models.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::test {
namespace {

/// Reads a file without the code under test.
class GgufReader {
 public:
  struct Record {
    std::vector<uint64_t> sizes;
    uint32_t type = 0;
    uint64_t offset = 0;
  };

  explicit GgufReader(const fs::path& path) : bytes_(ReadFile(path)) {
    EXPECT_EQ(bytes_.substr(0, 4), "GGUF");
    EXPECT_EQ(Next<uint32_t>(), 3);
    const auto tensor_count = Next<uint64_t>();
    for (auto left = Next<uint64_t>(); left > 0; --left) {
      const std::string key = NextText();
      EXPECT_FALSE(keys.contains(key)) << key;
      keys[key] = NextValue(Next<uint32_t>());
    }
    for (uint64_t i = 0; i < tensor_count; ++i) {
      Record& record = records[NextText()];
      record.sizes.resize(Next<uint32_t>());
      for (uint64_t& size : record.sizes) size = Next<uint64_t>();
      record.type = Next<uint32_t>();
      record.offset = Next<uint64_t>();
      EXPECT_EQ(record.offset % 32, 0);
    }
    at_ = (at_ + 31) / 32 * 32;
  }

  std::vector<float> Floats(const std::string& name) const {
    const Record& record = records.at(name);
    EXPECT_EQ(record.type, 0);
    std::vector<float> values(record.sizes[0] * (record.sizes.size() == 2 ? record.sizes[1] : 1));
    bytes_.copy(reinterpret_cast<char*>(values.data()), values.size() * 4, at_ + record.offset);
    return values;
  }

  nlohmann::json keys;
  std::map<std::string, Record> records;

 private:
  template <typename T>
  T Next() {
    T value{};
    at_ += bytes_.copy(reinterpret_cast<char*>(&value), sizeof(T), at_);
    return value;
  }

  std::string NextText() {
    const auto size = Next<uint64_t>();
    return bytes_.substr(std::exchange(at_, at_ + size), size);
  }

  nlohmann::json NextValue(uint32_t type) {
    if (type == 4) return Next<uint32_t>();
    if (type == 5) return Next<int32_t>();
    if (type == 6) return Next<float>();
    if (type == 7) return Next<uint8_t>() != 0;
    if (type == 8) return NextText();
    const auto inner = Next<uint32_t>();
    nlohmann::json list = nlohmann::json::array();
    for (auto left = Next<uint64_t>(); left > 0; --left) list.push_back(NextValue(inner));
    return list;
  }

  std::string bytes_;
  size_t at_ = 4;
};

class GgufExport : public LanguageModels {
 protected:
  static GgufReader Export(const fs::path& model, ExportDType dtype = ExportDType::kF32) {
    ExportLanguageModel(model, "out.gguf", {ExportFormat::kGguf, dtype});
    return GgufReader("out.gguf");
  }

  static testing::AssertionResult Refused(const fs::path& model, const Strings& parts) {
    return Refuses([&] { Export(model); }, parts);
  }

  static std::vector<float> WeightOf(const fs::path& model, const std::string& name) {
    return ReadMergedModel(ModelPathIn(model)).tensors.at(name).ToFloats();
  }

  static void ReplaceTensor(const std::string& name, const std::vector<int64_t>& shape,
                            float value) {
    io::TensorFile file = io::ReadTensors("llama/model.safetensors");
    const std::vector<float> values(shape[0] * shape[1], value);
    file.tensors[name] = io::StoredTensor::FromFloats(shape, values);
    WriteFile("llama/model.safetensors", io::SerializeTensors(file));
  }

  /// Gives llama one of the small tokenizers, without its added tokens that swallow spaces.
  static void UseTokenizer(const std::string& name) {
    Json json = JsonIn(SINGA_SOURCE_DIR "/test/fixtures/small_tokenizers/" + name + ".json");
    for (Json& added : json["added_tokens"]) {
      for (const char* flag : {"lstrip", "rstrip", "single_word", "normalized"})
        added[flag] = false;
    }
    WriteFile("llama/tokenizer.json", json.dump());
    WriteFile("llama/tokenizer_config.json", R"({"bos_token": "<s>"})");
    Patch("llama/config.json", R"({"vocab_size": 400})");
    ReplaceTensor("model.embed_tokens.weight", {400, 32}, 1);
  }
};

TEST_F(GgufExport, KeysDescribeTheModel) {
  Patch("llama/generation_config.json", R"({"eos_token_id": [2, 0]})");
  const GgufReader file = Export("llama-lora");
  const Json expected = Json::parse(R"({
    "general.architecture": "llama", "general.file_type": 0, "llama.context_length": 256,
    "llama.embedding_length": 32, "llama.block_count": 2, "llama.feed_forward_length": 64,
    "llama.attention.head_count": 4, "llama.attention.head_count_kv": 2,
    "llama.attention.key_length": 8, "llama.rope.freq_base": 10000,
    "tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.eos_token_id": 2, "tokenizer.ggml.eot_token_id": 0,
    "tokenizer.ggml.add_bos_token": false})");
  for (const auto& entry : expected.items())
    EXPECT_EQ(file.keys.at(entry.key()), entry.value()) << entry.key();
  EXPECT_EQ(file.keys["llama.attention.layer_norm_rms_epsilon"], 1e-6F);
  EXPECT_EQ(file.keys["tokenizer.chat_template"], ReadFile("llama/chat_template.jinja"));
  const Json& types = file.keys["tokenizer.ggml.token_type"];
  EXPECT_EQ(Json({types.size(), types[2], types[3], types[319]}), Json({320, 3, 1, 5}));
  const Json merge = JsonIn("llama/tokenizer.json")["model"]["merges"][7];
  EXPECT_EQ(file.keys["tokenizer.ggml.merges"][7],
            merge[0].get<std::string>() + " " + merge[1].get<std::string>());
  EXPECT_EQ(file.records.at("blk.1.ffn_up.weight").sizes, (std::vector<uint64_t>{32, 64}));
  EXPECT_EQ(file.records.size(), 20);
}

TEST_F(GgufExport, OnlyLlamasQueriesAndKeysAreReordered) {
  const GgufReader file = Export("linear-lora");
  for (const auto& [name, param, width] : {std::tuple("blk.1.attn_q.weight", "q_proj.weight", 32),
                                           {"blk.1.attn_k.weight", "k_proj.weight", 32},
                                           {"blk.1.attn_k.bias", "k_proj.bias", 1}}) {
    const std::vector<float> own =
        WeightOf("linear-lora", std::string("model.layers.1.self_attn.") + param);
    std::vector<float> expected;
    for (int64_t head = 0; head * 8 * width < std::ssize(own); ++head) {
      for (const int row : {0, 4, 1, 5, 2, 6, 3, 7})
        std::copy_n(&own[(head * 8 + row) * width], width, std::back_inserter(expected));
    }
    EXPECT_EQ(file.Floats(name), expected) << name;
  }
  EXPECT_EQ(file.Floats("blk.0.attn_v.weight"),
            WeightOf("linear-lora", "model.layers.0.self_attn.v_proj.weight"));
  for (const char* model : {"qwen2-lora", "qwen3-lora"}) {
    EXPECT_EQ(Export(model).Floats("blk.0.attn_q.weight"),
              WeightOf(model, "model.layers.0.self_attn.q_proj.weight"));
  }
}

TEST_F(GgufExport, Gpt2sMatricesAreTransposed) {
  const std::vector<float> own = WeightOf("gpt2-lora", "model.h.1.attn.c_attn.weight");
  std::vector<float> expected(own.size());
  for (size_t at = 0; at < own.size(); ++at) expected[at % 96 * 32 + at / 96] = own[at];
  const GgufReader file = Export("gpt2-lora");
  EXPECT_EQ(file.Floats("blk.1.attn_qkv.weight"), expected);
  EXPECT_EQ(file.Floats("position_embd.weight"), WeightOf("gpt2", "model.wpe.weight"));
}

TEST_F(GgufExport, RopeScalingAndWindowsCarryOver) {
  const Json linear = Export("linear").keys;
  EXPECT_EQ(linear["llama.rope.scaling.type"], "linear");
  EXPECT_EQ(linear["llama.rope.scaling.factor"], 4);
  // Within 64 positions the frequencies make 10.2, 2.154, 0.46 and 0.10 turns.
  const std::vector<float> divisors = Export("llama3").Floats("rope_freqs.weight");
  const std::vector<double> expected = {1, 1 / (0.38469 + 0.61531 / 8), 8, 8};
  ASSERT_EQ(divisors.size(), 4);
  for (size_t i = 0; i < 4; ++i) EXPECT_NEAR(divisors[i], expected[i], 1e-4);
  EXPECT_EQ(Export("mistral").keys["llama.context_length"], 12);
}

TEST_F(GgufExport, ArithmeticThatLlamaCppLacksIsRefused) {
  Patch("gpt2/config.json", R"({"activation_function": "gelu"})");
  EXPECT_TRUE(Refused("gpt2", {"gelu", "--format hf"}));
  Patch("qwen3/config.json", R"({"attention_bias": true})");
  EXPECT_TRUE(Refused("qwen3", {"attention_bias"}));
  Patch("qwen2/config.json",
        Json({{"rope_parameters", JsonIn("llama3/config.json")["rope_parameters"]}}).dump());
  EXPECT_TRUE(Refused("qwen2", {"rope_type llama3"}));
  Patch("llama/generation_config.json", R"({"eos_token_id": [0, 1, 2, 3]})");
  EXPECT_TRUE(Refused("llama", {"4 end tokens"}));
  EXPECT_FALSE(fs::exists("out.gguf"));
}

TEST_F(GgufExport, PreTokenizersAreRecognisedByTheirContent) {
  for (const auto& [tokenizer, name] : {std::pair("gpt2", "gpt-2"),
                                        {"smollm2", "smollm"},
                                        {"qwen", "qwen2"},
                                        {"llama3", "llama-bpe"}}) {
    UseTokenizer(tokenizer);
    EXPECT_EQ(Export("llama").keys["tokenizer.ggml.pre"], name);
  }
  const std::string llama3 = ReadFile("llama/tokenizer.json");
  WriteFile("llama/tokenizer.json", Replaced(llama3, "{1,3}", "{1,4}"));
  EXPECT_TRUE(Refused("llama", {"pre_tokenizer [Split, ByteLevel]"}));
  WriteFile("llama/tokenizer.json", Replaced(llama3, "\"rstrip\":false", "\"rstrip\":true"));
  EXPECT_TRUE(Refused("llama", {"rstrip", "\"<unk>\""}));
  WriteFile("llama/tokenizer.json", llama3);
  Patch("llama/tokenizer.json", R"({"normalizer": {"type": "Lowercase"}})");
  EXPECT_TRUE(Refused("llama", {"normalizer [Lowercase]"}));
}

TEST_F(GgufExport, OnlyBytePairsAreWritten) {
  for (const char* tokenizer : {"gpt2", "llama2"}) {
    UseTokenizer(tokenizer);
    Json json = JsonIn("llama/tokenizer.json");
    Json pieces = Json::array();
    for (const auto& [piece, id] : json["model"]["vocab"].items())
      pieces[id.get<size_t>()] = {piece, -1.0};
    json["model"] = {
        {"type", "Unigram"}, {"unk_id", 0}, {"byte_fallback", true}, {"vocab", pieces}};
    WriteFile("llama/tokenizer.json", json.dump());
    EXPECT_TRUE(Refused("llama", {"llama.cpp"})) << tokenizer;
  }
}

TEST_F(GgufExport, ChatsStartAsInTraining) {
  const auto start = [](const std::string& chat_template) {
    WriteFile("llama/chat_template.jinja", chat_template);
    const Json keys = Export("llama").keys;
    return Json({keys["tokenizer.ggml.add_bos_token"], keys["tokenizer.ggml.add_space_prefix"],
                 keys.value("tokenizer.chat_template", "")});
  };
  UseTokenizer("llama2");
  EXPECT_EQ(start("{{ bos_token }}Q"), Json({true, true, "{{ bos_token }}Q"}));
  EXPECT_EQ(start("Q"), Json({false, true, "Q"}));
  UseTokenizer("mistral");
  EXPECT_EQ(start("{{ bos_token }}Q"), Json({true, false, "{{ bos_token }}Q"}));
  EXPECT_EQ(start("Q"), Json({false, false, "{% if true %}{{ \" \" }}{% endif %}\nQ"}));
  EXPECT_EQ(start(""), Json({true, true, ""}));
  UseTokenizer("gpt2");
  WriteFile("llama/tokenizer_config.json", "{}");
  EXPECT_EQ(start("{{ bos_token }}Q")[2], "{% set bos_token = \"\" %}\n{{ bos_token }}Q");
}

TEST_F(GgufExport, SentencePiecesScoreAsTheirMergesRank) {
  UseTokenizer("llama2");
  const Json keys = Export("llama").keys;
  Json tokenizer = JsonIn("llama/tokenizer.json");
  Json& model = tokenizer["model"];
  EXPECT_EQ(keys["tokenizer.ggml.model"], "llama");
  EXPECT_EQ(keys["tokenizer.ggml.token_type"][model["vocab"]["<0x0A>"].get<int>()], 6);
  ASSERT_GT(model["merges"].size(), 10);
  std::string token;
  for (int rank = 0; const Json& merge : model["merges"]) {
    token = merge[0].get<std::string>() + merge[1].get<std::string>();
    EXPECT_EQ(keys["tokenizer.ggml.scores"][model["vocab"][token].get<int>()], -rank++) << token;
  }
  model["merges"].erase(model["merges"].size() - 1);
  WriteFile("llama/tokenizer.json", tokenizer.dump());
  EXPECT_TRUE(Refused("llama", {token, "no merge"}));
}

TEST_F(GgufExport, NarrowTypesAreForMatricesThatFit) {
  const GgufReader file = Export("gpt2", ExportDType::kQ8Blocks);
  EXPECT_EQ(file.records.at("blk.0.ffn_up.weight").type, 8);
  EXPECT_EQ(file.records.at("blk.0.ffn_up.bias").type, 0);
  EXPECT_EQ(file.records.at("position_embd.weight").type, 0);
  EXPECT_EQ(Export("llama", ExportDType::kF16).records.at("token_embd.weight").type, 1);

  ReplaceTensor("model.layers.1.mlp.up_proj.weight", {64, 32}, 65520);
  const auto before = Fingerprint(".");
  EXPECT_TRUE(Refuses([] { Export("llama", ExportDType::kF16); },
                      {"layers.1.mlp.up_proj.weight", "65520", "too large for F16"}));
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("llama", "chats.jsonl", {ExportFormat::kGguf}); },
                      {"would be lost"}));
  EXPECT_EQ(Fingerprint("."), before);
}

TEST(ExportEncoding, AQ8BlockIsAScaleAndItsMultiples) {
  // There are enough blocks that one straddles two chunks. Every other one is zero.
  constexpr int64_t kPairs = 16000;
  std::vector<float> values(kPairs * 64);
  std::string expected;
  for (int64_t pair = 0; pair < kPairs; ++pair) {
    std::ranges::copy(std::array{-63.5F, 1.0F, 0.25F, -0.7F, 0.2F}, &values[pair * 64]);
    expected += std::string("\x00\x38\x81\x02\x01\xFF", 6) + std::string(62, '\0');
  }
  const auto tensor = io::StoredTensor::FromFloats(std::array<int64_t, 2>{kPairs, 64}, values);
  std::string bytes;
  hub::Encoded(tensor, ExportDType::kQ8Blocks, "").bytes.ForEachChunk([&](std::string_view chunk) {
    bytes += chunk;
  });
  EXPECT_TRUE(bytes == expected);
}

TEST(ExportEncoding, Float16RoundsToTheNearestAndTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float low = io::FromFloat16(bits);
    const float middle = (low + io::FromFloat16(bits + 1)) / 2;
    ASSERT_EQ(io::ToFloat16(-low), bits | 0x8000);
    ASSERT_EQ(io::ToFloat16(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(io::ToFloat16(middle), bits + bits % 2);
    ASSERT_EQ(io::ToFloat16(std::nextafter(middle, 1e9F)), bits + 1);
  }
  EXPECT_EQ(io::ToFloat16(65519), 0x7BFF);
}

}  // namespace
}  // namespace singa::test
