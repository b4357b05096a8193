// Usage: time_interfaces cpp|c tensor|rows|texts MODEL COUNT SECONDS [FILE]
// Prints the median microseconds of one prediction for COUNT samples through that interface. FILE
// has tab-separated rows under a header, or a text on each line. bench/interfaces.py runs it.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include "singa/c_api.h"
#include "singa/singa.h"

namespace {

using Strings = std::vector<std::string>;
using Call = std::function<void()>;

Strings Cut(std::istream&& stream, char separator) {
  Strings parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

void Check(SingaStatus status) {
  if (status != SINGA_OK) throw singa::Error(SingaLastError());
}

/// The same samples in the form that each interface takes.
struct Samples {
  std::vector<float> values;
  std::vector<int64_t> shape;
  Strings texts, names;
  std::vector<singa::TableRow> rows;

  Samples(const std::string& kind, const singa::Model& model, int64_t count, const char* file) {
    if (kind == "tensor") {
      const singa::Shape batch = model.input_shape().Batch(count);
      shape.assign(batch.begin(), batch.end());
      values.resize(batch.elements());
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251);
      return;
    }
    texts = Cut(std::ifstream(file), '\n');
    if (kind == "texts") {
      texts.resize(count);
      return;
    }
    names = Cut(std::istringstream(texts.front()), '\t');
    for (int64_t row = 1; row <= count; ++row) {
      const Strings cells = Cut(std::istringstream(texts.at(row)), '\t');
      rows.emplace_back();
      for (size_t i = 0; i < names.size(); ++i) rows.back()[names[i]] = cells.at(i);
    }
  }
};

Call FromCpp(const singa::Model& model, const Samples& samples) {
  if (!samples.values.empty()) return [&] { model.Predict(samples.values); };
  if (!samples.rows.empty()) return [&] { model.PredictRows(samples.rows); };
  return [&] { model.PredictTexts(samples.texts); };
}

/// Each call makes and frees its own data and values.
Call FromC(const SingaModel* model, const Samples& samples) {
  std::vector<const char*> texts;
  for (const std::string& name : samples.names) {
    for (const singa::TableRow& row : samples.rows) texts.push_back(row.at(name).c_str());
  }
  for (size_t i = 0; samples.rows.empty() && i < samples.texts.size(); ++i)
    texts.push_back(samples.texts[i].c_str());
  // A program has its numbers as numbers, and the bench's are in the columns n0, n1, ...
  std::vector<double> numbers(texts.size());
  std::ranges::transform(texts, numbers.begin(),
                         [](const char* text) { return std::strtod(text, nullptr); });
  return [model, &samples, texts, numbers] {
    SingaData* data = nullptr;
    if (!samples.values.empty()) {
      const SingaTensor tensor = {nullptr, SINGA_FLOAT32, samples.values.data(),
                                  static_cast<int32_t>(samples.shape.size()), samples.shape.data()};
      Check(SingaDataFromTensors(&tensor, 1, &data));
    } else if (!samples.rows.empty()) {
      std::vector<SingaColumn> columns;
      for (const std::string& name : samples.names) {
        const size_t first = columns.size() * samples.rows.size();
        columns.push_back(
            name.starts_with('n')
                ? SingaColumn{name.c_str(), SINGA_FLOAT64, &numbers[first]}
                : SingaColumn{name.c_str(), SINGA_TEXT, static_cast<const void*>(&texts[first])});
      }
      Check(SingaDataFromColumns(columns.data(), columns.size(), std::ssize(samples.rows), &data));
    } else {
      Check(SingaDataFromTexts(texts.data(), nullptr, texts.size(), &data));
    }
    SingaValues* values = nullptr;
    Check(SingaModelPredict(model, data, nullptr, &values));
    SingaValuesFree(values);
    SingaDataFree(data);
  };
}

double MedianMicroseconds(const Call& call, double seconds) {
  call();
  std::vector<double> times;
  double left = 1e6 * seconds;
  while (times.size() < 3 || left > 0) {
    const auto start = std::chrono::steady_clock::now();
    call();
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
    left -= times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6 && argc != 7)
    throw singa::InputError(
        "usage: time_interfaces cpp|c tensor|rows|texts MODEL COUNT SECONDS [FILE]");
  const auto model = singa::Model::Load(argv[3], {.device = {.name = "cpu"}});
  const Samples samples(argv[2], model, std::stoi(argv[4]), argv[6]);
  SingaModel* handle = nullptr;
  const bool from_c = std::string(argv[1]) == "c";
  if (from_c) Check(SingaModelLoad(argv[3], R"({"device": "cpu"})", nullptr, &handle));
  const Call call = from_c ? FromC(handle, samples) : FromCpp(model, samples);
  std::printf("%.2f\n", MedianMicroseconds(call, std::stod(argv[5])));
  SingaModelFree(handle);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
