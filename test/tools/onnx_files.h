#pragma once

// Making ONNX files for tests. Protobuf merges what is appended to a message, so bytes that are
// written here by hand can add what singa's own writer never does.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "io/formats/safetensors.h"
#include "onnx/trace.h"
#include "singa/job/model.h"
#include "singa/tools/onnx.h"
#include "support/assertions.h"
#include "support/onnx_graph.h"

namespace singa::test {

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}
inline std::string NumberField(int number, uint64_t value) {
  return Varint(number << 3) + Varint(value);
}
inline std::string BytesField(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}
/// What adds a TensorProto to a model's initializers, under that name.
inline std::string Initializer(const std::string& name, const std::string& tensor) {
  return BytesField(7, BytesField(5, tensor + BytesField(8, name)));
}

inline Model OnCpu(const fs::path& model) {
  return Model::Load(model, {.device = {.name = "cpu", .threads = 1}});
}

inline auto IsNear(const Floats& wanted) {
  return testing::Pointwise(testing::FloatNear(1e-5F), wanted);
}

inline onnx::Graph ReadOnnx(const fs::path& path) {
  std::vector<fs::path> others;
  return onnx::ReadGraph(path, others);
}

inline Constant RandomWeight(const Ints& shape, const std::string& name) {
  return onnx::RandomInput({name, shape});
}

class OnnxTest : public testing::Test {
 protected:
  static ImportSummary Import(const std::string& bytes, const ImportOptions& options = {}) {
    WriteFile("net.onnx", bytes);
    return ImportOnnx("net.onnx", "net.safetensors", options);
  }
  static Floats Predict(const std::string& bytes, const Floats& samples,
                        const ImportOptions& options = {}) {
    Import(bytes, options);
    return OnCpu("net.safetensors").Predict(samples);
  }
  static testing::AssertionResult IsRefused(const std::string& bytes, const Strings& parts,
                                            const ImportOptions& options = {}) {
    return Refuses([&] { Import(bytes, options); }, parts);
  }

  static std::string ImportedJob() {
    return io::ReadMetadata("net.safetensors").metadata.at("singa.job");
  }

 private:
  ScratchFolder folder_;
};

}  // namespace singa::test
