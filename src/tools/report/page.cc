#include <algorithm>

#include "config/reading.h"
#include "core/check.h"
#include "data/format.h"
#include "singa/core/version.h"
#include "singa/tools/run_report.h"
#include "tools/report/sections.h"

namespace singa {
namespace report {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --faint: #8883; --dim: #808080 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1180px; margin: 24px auto; padding: 0 20px }
h1 { font-size: 22px } h3 { font-size: 15px; margin: 22px 0 8px }
h2 { font-size: 18px; margin: 30px 0 10px; border-bottom: 1px solid var(--faint) }
h1, h2, figcaption, li, .settings td { overflow-wrap: anywhere }
small, .note { color: var(--dim); font-weight: normal }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 12px; text-align: left; border-bottom: 1px solid var(--faint) }
.wide, .net { overflow: auto } .net { max-height: 620px }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(330px, 1fr)); gap: 18px }
figure { margin: 0 } .plot figcaption { font-weight: 600 }
.plot ul { display: flex; flex-wrap: wrap; gap: 0 14px; list-style: none; margin: 0; padding: 0; font-size: 12px }
text { font-size: 12px; fill: currentColor } .plot text, .heads text { fill: var(--dim) }
.grid { stroke: var(--faint) } circle { fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round }
.val { stroke-dasharray: 7 3 } .test { stroke-dasharray: 2 3 }
.edges { fill: none; stroke: var(--dim) } .bar { fill: #0072b2 }
.box { fill: #8882; stroke: var(--faint) } .learns { fill: #56b4e944; stroke: #56b4e9 }
.confusion th, .confusion td { padding: 3px 9px; text-align: right; vertical-align: bottom }
.confusion span { writing-mode: vertical-rl; rotate: 180deg }
.answers { width: 100%; table-layout: fixed }
.answers td { white-space: pre-wrap; overflow-wrap: anywhere; vertical-align: top }
.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(128px, 1fr)); gap: 14px; font-size: 12px }
.mistakes img { width: 100%; image-rendering: pixelated; border-radius: 4px }
</style>
)";

Html Summary(std::span<const Run> runs) {
  Html rows;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    rows.Add(R"(<tr><th style="color:{}">{}</th><td>{}</td><td>{}</td>)", ColourOf(i), run.name,
             run.finished ? "Finished" : "Not finished",
             run.reports.empty() ? 0 : run.reports.back().step);
    for (const char* phase : {"train", "val", "test"}) {
      const Report* const result = run.ResultOf(phase);
      rows.Add("<td>");
      for (const char* metric : {"loss", "accuracy"}) {
        if (const auto value = result != nullptr ? result->Find(metric) : std::nullopt)
          rows.Add("<small>{}</small> {:.4g} ", metric, *value);
      }
      if (result != nullptr && run.best_step && phase != std::string_view("train")) {
        rows.Add("<small>({} model, step {})</small>",
                 result->step == run.best_step ? "best" : "last", result->step);
      }
      rows.Add("</td>");
    }
    rows.Add("</tr>\n");
  }
  return Html::Of(
      R"(<div class="wide"><table><tr><th>Run</th><th>State</th><th>Step</th><th>Training</th><th>Validation</th><th>Test</th></tr>{}</table></div>)",
      rows);
}

/// The rest of the page is worth having without a part whose data has moved, say.
template <typename Part>
Html OrWhyNot(const Run& run, const char* what, const RunReportOptions& options, const Part& part) {
  try {
    return part();
  } catch (const Error& error) {
    if (options.device.on_notice)
      options.device.on_notice(
          fmt::format("{}: the report has no {}: {}", run.name, what, error.what()));
    return Html::Of(R"(<p class="note">There is no {}: {}</p>)", what, error.what());
  }
}

Html Details(const Run& run, const RunReportOptions& options) {
  Html details = Html::Of("<h2>{}</h2>\n", run.name);
  if (!run.damaged_lines.empty()) {
    const std::string damage =
        fmt::format("{}/metrics.jsonl:{}: this line is no report; {} such are left out", run.name,
                    run.damaged_lines.front(), run.damaged_lines.size());
    if (options.device.on_notice) options.device.on_notice(damage);
    details.Add(R"(<p class="note">{}</p>)", damage);
  }
  if (run.refitted) {
    details.Add(R"(<p class="note">{}</p>)",
                "This page is about the model that was validated. The run's own model is a refit, "
                "which has been trained on the validation samples too.");
  }
  const bool has_data = HasOwnData(run.job.neuralnet(), NetPhase::kTest, true) ||
                        HasOwnData(run.job.neuralnet(), NetPhase::kValidation, true);
  if (options.test && has_data) {
    details.Add("{}\n", OrWhyNot(run, "test", options, [&] {
                  Require(!run.weights.empty(), "the run has not saved a checkpoint yet");
                  return TestResults(run, options.device);
                }));
    if (!run.weights.empty() &&
        std::ranges::any_of(run.job.neuralnet().layer(), data::HasRowsOfText))
      details.Add("{}\n", OrWhyNot(run, "table of answers", options,
                                   [&] { return Answers(run, options.device); }));
  }
  return details.Add("<h3>The net</h3>{}\n",
                     OrWhyNot(run, "picture of the net", options, [&] { return NetPicture(run); }));
}

Html Body(std::span<const Run> runs, const RunReportOptions& options) {
  const std::string title =
      runs.size() == 1 ? runs.front().name : fmt::format("{} runs", runs.size());
  Html body = Html::Of("<title>{0} - singa</title>\n<h1>{0}</h1>\n{1}\n", title, Summary(runs));
  const Html curves = Curves(runs);
  body.Add(curves.empty() ? R"(<p class="note">There are no metrics yet.{}</p>)"
                          : R"(<h2>Curves</h2><div class="plots">{}</div>)",
           curves);
  if (runs.size() > 1) {
    const Html settings = DifferingSettings(runs);
    body.Add(settings.empty() ? R"(<p class="note">The jobs are the same.{}</p>)"
                              : R"(<h2>Settings that differ</h2><div class="wide">{}</div>)",
             settings);
  }
  for (const Run& run : runs) body.Add("\n{}", Details(run, options));
  return body.Add(R"(<p class="note">Written by singa {}.</p></html>)"
                  "\n",
                  Version());
}

}  // namespace
}  // namespace report

std::string ReportRuns(std::span<const std::filesystem::path> folders,
                       const RunReportOptions& options) {
  Require(!folders.empty(), "a report needs at least one run");
  std::vector<report::Run> runs;
  for (const io::Path& folder : folders) runs.push_back(report::Run::Read(folder));
  return fmt::format("{}\n{}{}", internal::kRunReportOpening, report::kHead,
                     report::Body(runs, options).markup());
}

}  // namespace singa
