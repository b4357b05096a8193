#include <algorithm>
#include <array>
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
/// The pixels of a `mask` that are not of class 0 are tinted by their classes.
Html PictureOf(const Mistake& mistake, std::span<const int16_t> mask = {}) {
  constexpr std::array<uint32_t, 7> kTints = {0xE69F00, 0x56B4E9, 0x009E73, 0xF0E442,
                                              0x0072B2, 0xD55E00, 0xCC79A7};
  const Shape shape = mistake.shape.rank() == 2 ? mistake.shape.Batch(1) : mistake.shape;
  if (shape.rank() != 3 || shape[0] > 4) return {};
  const int64_t area = shape[1] * shape[2];
  const int64_t colours = shape[0] >= 3 ? 3 : 1;
  const auto values = std::span(mistake.sample).first(colours * area);
  auto [low, high] = std::ranges::minmax(values);
  if (low >= 0 && high <= 255 &&
      std::ranges::all_of(values, [](float v) { return v == std::floor(v); }) && high > 1)
    std::tie(low, high) = std::pair(0, 255);
  constexpr int64_t kLongestSide = 256;
  const int64_t every = (std::max(shape[1], shape[2]) + kLongestSide - 1) / kLongestSide;
  io::Image image((shape[1] + every - 1) / every, (shape[2] + every - 1) / every, 3);
  for (int64_t i = 0; i < std::ssize(image.bytes); ++i) {
    const int64_t pixel = i / 3 / image.width * every * shape[2] + i / 3 % image.width * every;
    const float value = values[i % 3 % colours * area + pixel];
    int64_t level = high > low ? std::lround(255 * (value - low) / (high - low)) : 0;
    if (std::ssize(mask) == area && mask[pixel] > 0)
      level = (level + (kTints[(mask[pixel] - 1) % kTints.size()] >> (16 - i % 3 * 8) & 255)) / 2;
    image.bytes[i] = static_cast<uint8_t>(level);
  }
  return Html::Of(R"(<img alt="{}" src="data:image/png;base64,{}">)", mistake.source,
                  Base64(io::EncodePng(image)));
}

Html CardOf(const Mistake& mistake, const Html& pictures, const Html& caption) {
  const std::filesystem::path source = mistake.source;
  return Html::Of(
      R"(<figure title="{}">{}<figcaption>{}<br><small>{}</small></figcaption></figure>)"
      "\n",
      mistake.source, pictures, caption,
      (source.parent_path().filename() / source.filename()).string());
}

Html Overlays(const Report& report) {
  Html cards;
  for (const Mistake& mistake : report.mistakes) {
    const Html pictures = Html::Of("{}{}", PictureOf(mistake, mistake.mask),
                                   PictureOf(mistake, mistake.predicted_mask));
    const Html caption = Html::Of("{:.1f}% of the pixels are wrong", 100 * mistake.probability);
    cards.Add("{}", CardOf(mistake, pictures, caption));
  }
  return Html::Of(
      R"(<h3>The worst masks <small>each as it is labelled, and below as it is predicted</small></h3><div class="mistakes">{}</div>)",
      cards);
}

/// For masks, and for samples with any number of labels.
Html ClassScores(std::span<const ClassResult> classes) {
  const bool masks = classes.front().iou.has_value();
  Html rows;
  for (const ClassResult& each : classes.first(std::min(classes.size(), kMostTargets))) {
    rows.Add("<tr><th>{}</th><td>{}</td><td>{:.3f}</td><td>{:.3f}</td>", each.name, each.samples,
             each.precision, each.recall);
    if (each.iou) rows.Add("<td>{:.3f}</td>", *each.iou);
    rows.Add("</tr>\n");
  }
  return Html::Of(
      "<table><tr><th>{}</th><th>{}</th><th>Precision</th><th>Recall</th>{}</tr>{}</table>",
      masks ? "Class" : "Label", masks ? "Pixels" : "Samples",
      masks ? Html::Of("<th>IoU</th>") : Html(), rows);
}

Html Mistakes(const Report& report) {
  Html cards;
  for (const Mistake& mistake : report.mistakes) {
    const Html caption =
        Html::Of("<b>{}</b> taken for <b>{}</b> ({:.0f}%)", report.classes[mistake.label].name,
                 report.classes[mistake.taken_for].name, 100 * mistake.probability);
    cards.Add("{}", CardOf(mistake, PictureOf(mistake), caption));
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
  constexpr size_t kMostShuffledColumns = 500;
  const Model model = Model::Load(run.weights, {.device = device, .threads_per_batch = INT32_MAX});
  const Report report = model.Test();
  Html results = Html::Of("<p>{}</p>", report.ToString());
  const std::vector<ClassResult>& classes = report.classes;
  if (!classes.empty() && (classes.front().iou || classes.front().taken_for.empty())) {
    results.Add("{}{}", ClassScores(classes), classes.front().iou ? Overlays(report) : Html());
  } else if (!classes.empty()) {
    results.Add("{}{}{}", Confusion(classes), ScoreCurves(report), Mistakes(report));
  }
  if (!report.targets.empty()) results.Add("{}", Targets(report.targets));
  const size_t columns = model.table_columns().size();
  if (columns > 0 && columns <= kMostShuffledColumns)
    results.Add("{}", Importances(model.MeasureImportance(), !report.targets.empty()));
  return results;
}

}  // namespace singa::report
