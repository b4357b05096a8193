#include <algorithm>
#include <cmath>

#include "io/formats/image.h"
#include "singa/job/model.h"
#include "tools/report/sections.h"

namespace singa::report {
namespace {

/// Beyond so many classes, the matrix shows those with the most mistakes.
constexpr size_t kMostClasses = 40;
constexpr size_t kMostTargets = 100;

std::string Base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const std::string_view group = bytes.substr(first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i)
      bits |= static_cast<uint8_t>(group[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i)
      text += i <= group.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

/// Nothing unless the sample is a grey or a colour image. What are not bytes is stretched to them.
Html PictureOf(const Mistake& mistake) {
  const Shape shape = mistake.shape.rank() == 2 ? mistake.shape.Batch(1) : mistake.shape;
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3)) return {};
  auto [low, high] = std::ranges::minmax(mistake.sample);
  if (low >= 0 && high <= 255 &&
      std::ranges::all_of(mistake.sample, [](float v) { return v == std::floor(v); }) && high > 1)
    std::tie(low, high) = std::pair(0, 255);
  constexpr int64_t kLongestSide = 256;
  const int64_t every = (std::max(shape[1], shape[2]) + kLongestSide - 1) / kLongestSide;
  io::Image image((shape[1] + every - 1) / every, (shape[2] + every - 1) / every, 3);
  for (int64_t i = 0; i < std::ssize(image.bytes); ++i) {
    const int64_t row = i / 3 / image.width * every;
    const int64_t column = i / 3 % image.width * every;
    const float value = mistake.sample[(i % 3 % shape[0] * shape[1] + row) * shape[2] + column];
    image.bytes[i] =
        high > low ? static_cast<uint8_t>(std::lround(255 * (value - low) / (high - low))) : 0;
  }
  return Html::Of(R"(<img alt="{}" src="data:image/png;base64,{}">)", mistake.source,
                  Base64(io::EncodePng(image)));
}

Html Mistakes(const Report& report) {
  Html cards;
  for (const Mistake& mistake : report.mistakes) {
    const std::filesystem::path source = mistake.source;
    cards.Add(
        R"(<figure title="{}">{}<figcaption><b>{}</b> taken for <b>{}</b> ({:.0f}%)<br><small>{}</small></figcaption></figure>)"
        "\n",
        mistake.source, PictureOf(mistake), report.classes[mistake.label].name,
        report.classes[mistake.taken_for].name, 100 * mistake.probability,
        (source.parent_path().filename() / source.filename()).string());
  }
  return cards.empty()
             ? cards
             : Html::Of(R"(<h3>The worst mistakes</h3><div class="mistakes">{}</div>)", cards);
}

Html Confusion(const std::vector<ClassResult>& classes) {
  std::vector<size_t> shown(classes.size());
  for (size_t i = 0; i < shown.size(); ++i) shown[i] = i;
  std::ranges::sort(shown, {}, [&](size_t i) {
    return std::pair(classes[i].taken_for[i] - classes[i].samples, i);
  });
  shown.resize(std::min(shown.size(), kMostClasses));
  std::ranges::sort(shown);

  Html head;
  Html rows;
  for (const size_t i : shown) {
    const ClassResult& each = classes[i];
    head.Add(each.name.size() > 3 ? "<th><span>{}</span></th>" : "<th>{}</th>", each.name);
    rows.Add("<tr><th>{}</th>", each.name);
    for (const size_t k : shown) {
      const auto count = static_cast<double>(each.taken_for[k]);
      const double strength =
          count == 0 ? 0 : 0.6 * std::sqrt(count / static_cast<double>(each.samples));
      rows.Add(R"svg(<td style="background:rgba({},{:.2f})">{}</td>)svg",
               i == k ? "0,114,178" : "213,94,0", strength,
               count == 0 ? "" : std::to_string(each.taken_for[k]));
    }
    rows.Add("<td>{:.3f}</td><td>{:.3f}</td></tr>\n", each.recall, each.precision);
  }
  return Html::Of(
      R"(<h3>Confusion matrix <small>a row has one class's samples, by what they were taken for{}</small></h3>)"
      R"(<div class="wide"><table class="confusion"><tr><th></th>{}<th>Recall</th><th>Precision</th></tr>{}</table></div>)",
      shown.size() < classes.size()
          ? fmt::format("; the {} classes with the most mistakes", shown.size())
          : "",
      head, rows);
}

Html Targets(std::span<const TargetResult> targets) {
  Html rows;
  for (const auto& [name, mae, rmse, r2] : targets.first(std::min(targets.size(), kMostTargets)))
    rows.Add("<tr><th>{}</th><td>{:.5g}</td><td>{:.5g}</td><td>{:.4f}</td></tr>\n", name, mae, rmse,
             r2);
  return Html::Of("<table><tr><th>Target</th><th>MAE</th><th>RMSE</th><th>R²</th></tr>{}</table>",
                  rows);
}

}  // namespace

Html TestResults(const Run& run, const DeviceOptions& device) {
  const Report report =
      Model::Load(run.weights, {.device = device, .threads_per_batch = INT32_MAX}).Test();
  Html results = Html::Of("<p>{}</p>", report.ToString());
  if (!report.classes.empty()) results.Add("{}{}", Confusion(report.classes), Mistakes(report));
  if (!report.targets.empty()) results.Add("{}", Targets(report.targets));
  return results;
}

}  // namespace singa::report
