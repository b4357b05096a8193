// A model's sizes and tensors, as llama.cpp names and arranges them.

#include <algorithm>
#include <cstring>
#include <functional>

#include "config/queries.h"
#include "core/ceil_divide.h"
#include "core/text.h"
#include "hub/encoding.h"
#include "hub/formats.h"
#include "hub/gguf_vocabulary.h"
#include "onnx/conversion.h"
#include "ops/sequence/rope.h"

namespace singa::hub {
namespace {

[[noreturn]] void RefuseArithmetic(const SourceModel& model, const std::string& what) {
  Fail("{}: llama.cpp's {} lacks {}; use --format hf", model.source(), model.family(), what);
}

/// The first layer of that name, however deep.
const LayerProto& LayerNamed(const SourceModel& model, const std::string& name) {
  const LayerProto* found = nullptr;
  ForEachLayer(model.block(), "", [&](const LayerProto& layer, const std::string&) {
    if (found == nullptr && layer.name() == name) found = &layer;
  });
  if (found == nullptr) RefuseArithmetic(model, "the layers of this model");
  return *found;
}

/// Llama 3's scaling is a tensor, which has a divisor for each frequency.
void SetRope(const SourceModel& model, const AttentionProto& attention, const std::string& arch,
             GgufFile& file) {
  const RopeProto& rope = attention.rope();
  file.SetReal(arch + ".rope.freq_base", rope.theta());
  file.SetNumber(arch + ".rope.dimension_count", attention.head_size());
  if (rope.factor() == 1) return;
  if (!rope.has_original_length()) {
    file.SetText(arch + ".rope.scaling.type", "linear");
    file.SetReal(arch + ".rope.scaling.factor", rope.factor());
    return;
  }
  if (arch != "llama") RefuseArithmetic(model, "the rope_type llama3");
  std::vector<float> divisors =
      ops::RopeFrequencies({.theta = rope.theta()}, attention.head_size());
  const std::vector<float> scaled = ops::RopeFrequencies(
      {rope.theta(), rope.factor(), rope.original_length(), rope.low_turns(), rope.high_turns()},
      attention.head_size());
  std::ranges::transform(divisors, scaled, divisors.begin(), std::divides());
  const int64_t count = std::ssize(divisors);
  file.AddTensor("rope_freqs.weight", io::StoredTensor::FromFloats({&count, 1}, divisors));
}

/// This and the next return the length of the context.
int64_t SetLlamaSizes(const SourceModel& model, const std::string& arch, GgufFile& file) {
  const AttentionProto& attention = LayerNamed(model, "self_attn").attention_conf();
  const int64_t width = model.config().Size("hidden_size");
  if (arch == "qwen2" && int64_t{attention.num_heads()} * attention.head_size() != width)
    RefuseArithmetic(model, "a head_dim other than hidden_size / num_attention_heads");
  if (arch == "qwen3" && attention.bias_term()) RefuseArithmetic(model, "attention_bias");
  file.SetNumber(arch + ".embedding_length", width);
  file.SetNumber(arch + ".block_count", model.config().Size("num_hidden_layers"));
  file.SetNumber(arch + ".feed_forward_length", model.config().Size("intermediate_size"));
  file.SetNumber(arch + ".attention.head_count", attention.num_heads());
  file.SetNumber(arch + ".attention.head_count_kv", attention.num_kv_heads());
  file.SetNumber(arch + ".attention.key_length", attention.head_size());
  file.SetNumber(arch + ".attention.value_length", attention.head_size());
  file.SetReal(arch + ".attention.layer_norm_rms_epsilon",
               LayerNamed(model, "norm").norm_conf().epsilon());
  SetRope(model, attention, arch, file);
  // llama.cpp would attend beyond a sliding window, which makes no difference in a text that fits
  // it.
  return attention.has_window() ? std::min<int64_t>(attention.window(), model.context_length())
                                : model.context_length();
}

int64_t SetGpt2Sizes(const SourceModel& model, GgufFile& file) {
  if (!LayerNamed(model, "act").gelu_conf().approximate())
    RefuseArithmetic(model, "the exact activation_function gelu");
  file.SetNumber("gpt2.embedding_length", model.config().Size("n_embd"));
  file.SetNumber("gpt2.block_count", model.config().Size("n_layer"));
  file.SetNumber("gpt2.feed_forward_length",
                 LayerNamed(model, "c_fc").innerproduct_conf().num_output());
  file.SetNumber("gpt2.attention.head_count", model.config().Size("n_head"));
  file.SetReal("gpt2.attention.layer_norm_epsilon",
               LayerNamed(model, "ln_f").norm_conf().epsilon());
  return model.config().Size("n_positions");
}

/// Returns llama.cpp's name for a parameter.
std::string GgufNameOf(const SourceModel& model, const std::string& param) {
  static const std::map<std::string, std::string> modules = {
      {"lm_head", "output"},
      {"model.embed_tokens", "token_embd"},
      {"model.norm", "output_norm"},
      {"model.layers.*.input_layernorm", "attn_norm"},
      {"model.layers.*.self_attn.q_proj", "attn_q"},
      {"model.layers.*.self_attn.k_proj", "attn_k"},
      {"model.layers.*.self_attn.v_proj", "attn_v"},
      {"model.layers.*.self_attn.o_proj", "attn_output"},
      {"model.layers.*.self_attn.q_norm", "attn_q_norm"},
      {"model.layers.*.self_attn.k_norm", "attn_k_norm"},
      {"model.layers.*.post_attention_layernorm", "ffn_norm"},
      {"model.layers.*.mlp.gate_proj", "ffn_gate"},
      {"model.layers.*.mlp.up_proj", "ffn_up"},
      {"model.layers.*.mlp.down_proj", "ffn_down"},
      {"model.wte", "token_embd"},
      {"model.wpe", "position_embd"},
      {"model.ln_f", "output_norm"},
      {"model.h.*.ln_1", "attn_norm"},
      {"model.h.*.attn.c_attn", "attn_qkv"},
      {"model.h.*.attn.c_proj", "attn_output"},
      {"model.h.*.ln_2", "ffn_norm"},
      {"model.h.*.mlp.c_fc", "ffn_up"},
      {"model.h.*.mlp.c_proj", "ffn_down"}};
  const size_t dot = param.rfind('.');
  for (const auto& [pattern, name] : modules) {
    const auto index = MatchPattern(pattern, std::string_view(param).substr(0, dot));
    if (!index) continue;
    return (index->empty() ? "" : fmt::format("blk.{}.", index->front())) + name +
           param.substr(dot);
  }
  RefuseArithmetic(model, fmt::format("the parameter \"{}\"", param));
}

/// Returns a float32 tensor of that shape, which is read in runs of `run` values. `make(first,
/// count)` returns the values of so many runs.
io::StoredTensor InRuns(std::vector<int64_t> shape, int64_t runs, int64_t run,
                        std::function<std::vector<float>(int64_t, int64_t)> make) {
  const int64_t run_bytes = run * int64_t{sizeof(float)};
  const auto read = [run_bytes, make = std::move(make)](uint64_t offset,
                                                        std::span<std::byte> part) {
    const auto begin = static_cast<int64_t>(offset);
    const int64_t first = begin / run_bytes;
    const std::vector<float> values =
        make(first, CeilDivide(begin + std::ssize(part), run_bytes) - first);
    std::ranges::copy(std::as_bytes(std::span(values)).subspan(begin % run_bytes, part.size()),
                      part.begin());
  };
  return {"F32", std::move(shape), {static_cast<uint64_t>(runs * run_bytes), read}};
}

/// llama.cpp's llama turns neighbouring features of a head together, and singa those that are half
/// a head apart. So row i of each head becomes row 2i, and row i + size / 2 becomes row 2i + 1.
io::StoredTensor WithPairedRows(const io::StoredTensor& tensor, int64_t head_size) {
  const int64_t width = tensor.shape.size() == 2 ? tensor.shape[1] : 1;
  const int64_t run = head_size * width;
  return InRuns(tensor.shape, tensor.shape[0] / head_size, run, [=](int64_t first, int64_t heads) {
    const std::vector<float> values = tensor.ToFloats(first * run, heads * run);
    std::vector<float> paired(values.size());
    for (int64_t row = 0; row < heads * head_size; ++row) {
      const int64_t i = row % head_size;
      const int64_t from = row - i + i / 2 + i % 2 * (head_size / 2);
      std::copy_n(&values[from * width], width, &paired[row * width]);
    }
    return paired;
  });
}

io::StoredTensor Transposed(const io::StoredTensor& tensor) {
  const int64_t inputs = tensor.shape[0];
  const int64_t outputs = tensor.shape[1];
  // It holds the matrix from the reading of its first row to that of its last.
  const auto held = std::make_shared<std::vector<float>>();
  return InRuns({outputs, inputs}, outputs, inputs, [=](int64_t first, int64_t rows) {
    if (held->empty()) *held = tensor.ToFloats();
    std::vector<float> values(rows * inputs);
    for (int64_t i = 0; i < inputs; ++i) {
      for (int64_t row = 0; row < rows; ++row)
        values[row * inputs + i] = (*held)[i * outputs + first + row];
    }
    if (first + rows == outputs) *held = std::vector<float>();
    return values;
  });
}

/// llama.cpp needs vectors and positions in float32, and whole blocks in each row of Q8_0.
ExportDType DTypeFor(const std::string& name, std::span<const int64_t> shape, ExportDType asked) {
  if (shape.size() == 1 || name.starts_with("position_embd.")) return ExportDType::kF32;
  return asked == ExportDType::kQ8Blocks && shape[1] % kQ8BlockSize != 0 ? ExportDType::kF16
                                                                         : asked;
}

void AddGgufWeights(const SourceModel& model, const std::string& arch, ExportDType dtype,
                    GgufFile& file) {
  for (auto& [param, tensor] : model.MergedWeights()) {
    const std::string name = GgufNameOf(model, param);
    if (arch == "llama" && (MatchPattern("*.attn_q.*", name) || MatchPattern("*.attn_k.*", name)))
      tensor = WithPairedRows(tensor, LayerNamed(model, "self_attn").attention_conf().head_size());
    if (arch == "gpt2" && name.starts_with("blk.") && tensor.shape.size() == 2)
      tensor = Transposed(tensor);
    file.AddTensor(name, Encoded(tensor, DTypeFor(name, tensor.shape, dtype),
                                 fmt::format("{}: \"{}\"", model.source(), param)));
  }
}

}  // namespace

LanguageExportSummary WriteGguf(const SourceModel& model, ExportDType dtype, const io::Path& path) {
  const io::Path input = model.source();
  onnx::RequireFreshResult(path, {&input, 1}, "GGUF model", GgufFile::IsAt);
  const std::map<std::string, std::string> architectures = {{"gpt2", "gpt2"},
                                                            {"llama", "llama"},
                                                            {"mistral", "llama"},
                                                            {"qwen2", "qwen2"},
                                                            {"qwen3", "qwen3"}};
  Require(architectures.contains(model.family()),
          "{}: singa writes no GGUF for {}; use --format hf", model.source(), model.family());
  const std::string& arch = architectures.at(model.family());
  const std::map<ExportDType, int64_t> file_types = {
      {ExportDType::kF32, 0}, {ExportDType::kF16, 1}, {ExportDType::kQ8Blocks, 7}};

  GgufFile file;
  file.SetText("general.architecture", arch);
  file.SetNumber("general.file_type", file_types.at(dtype));
  file.SetNumber("general.quantization_version", 2);
  const int64_t context =
      arch == "gpt2" ? SetGpt2Sizes(model, file) : SetLlamaSizes(model, arch, file);
  file.SetNumber(arch + ".context_length", context);
  file.SetNumber(arch + ".vocab_size", model.config().Size("vocab_size"));
  SetGgufVocabulary(model, file);
  AddGgufWeights(model, arch, dtype, file);
  io::MakeFolder(path.parent_path());
  io::WriteUsersFile(path, [&](io::Output& output) { file.Write(output); });
  return {.tensors = file.tensor_count(), .bytes = file.tensor_bytes(), .context_length = context};
}

}  // namespace singa::hub
