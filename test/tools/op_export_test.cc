// Exports each row of ops/catalog.cc. With SINGA_OP_EXPORTS=FOLDER it leaves the graphs there, with
// singa's inputs and results, and scripts/check_onnx.py holds them to ONNX Runtime.

#include <cstdlib>

#include "io/formats/safetensors.h"
#include "support/op_examples.h"
#include "tools/onnx_files.h"

namespace singa::test {
namespace {

/// Writes a model whose one input has all the example's sources side by side. Returns a batch.
Floats WriteExampleModel(const ops::CatalogEntry& entry, const fs::path& path) {
  io::TensorFile file;
  std::vector<Floats> rows(4);
  Ints widths;
  Strings sources;
  std::string layers;
  for (size_t i = 0; i < entry.example.size(); ++i) {
    const Shape& shape = entry.example[i].shape;
    const Floats values = ExampleValues(entry.example[i], i);
    if (!IsSource(entry.example[i])) {
      file.tensors[fmt::format("op.w{}", i)] =
          io::StoredTensor::FromFloats({shape.begin(), shape.end()}, values);
      continue;
    }
    const int64_t width = widths.emplace_back(shape.Sample().elements());
    for (size_t row = 0; row < rows.size(); ++row)
      std::copy_n(values.begin() + static_cast<int64_t>(row) * width, width,
                  std::back_inserter(rows[row]));
    layers += fmt::format(
        "layer {{ name: 'x{0}' type: kReshape srclayers: 'cut:{0}' reshape_conf {{ shape: {1} }} "
        "}}",
        i, shape.Sample().ToString());
    sources.push_back(fmt::format("'x{}'", i));
  }
  const std::string job = fmt::format(
      R"(neuralnet {{ layer {{ name: "data" type: kUserInput store_conf {{ batchsize: 4 shape: {} }} }}
         layer {{ name: "cut" type: kSlice slice_conf {{ slice_dim: 1 size: [{}] }} }} {}
         layer {{ name: "op" type: kOp srclayers: [{}] {} }} }})",
      rows[0].size(), fmt::join(widths, ", "), layers, fmt::join(sources, ", "),
      ExampleConf(entry));
  file.metadata = {{"singa.format_version", "2"}, {"singa.step", "0"}, {"singa.job", job}};
  WriteFile(path, io::SerializeTensors(file));
  Floats batch;
  for (const Floats& row : rows) batch.insert(batch.end(), row.begin(), row.end());
  return batch;
}

using OpExportTest = OnnxTest;

TEST_F(OpExportTest, EachOpHasAnOnnxFormWithAFreeBatch) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread is running.
  const char* const kept = std::getenv("SINGA_OP_EXPORTS");
  const fs::path folder = kept != nullptr ? kept : ".";
  int number = 0;
  for (const ops::CatalogEntry& entry : ops::Catalog()) {
    SCOPED_TRACE(ExampleConf(entry));
    const std::string stem = folder / fmt::format("{}_{}", entry.name, ++number);
    const Floats samples = WriteExampleModel(entry, "op.safetensors");
    ExportOnnx("op.safetensors", stem + ".onnx");
    const Floats results = OnCpu("op.safetensors").Predict(samples);
    std::vector<fs::path> others;
    Ints shape = onnx::ReadGraph(stem + ".onnx", others).outputs.at(0).shape;
    EXPECT_EQ(std::exchange(shape.at(0), 4), onnx::Port::kFree);
    EXPECT_EQ(onnx::Product(shape), std::ssize(results));
    io::TensorFile example;
    example.tensors["input"] =
        io::StoredTensor::FromFloats(Ints{4, std::ssize(samples) / 4}, samples);
    example.tensors["output"] = io::StoredTensor::FromFloats(shape, results);
    WriteFile(stem + ".safetensors", io::SerializeTensors(example));
  }
}

}  // namespace
}  // namespace singa::test
