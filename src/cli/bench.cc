#include <fmt/format.h>

#include <array>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/replace_file.h"
#include "singa/job/inspect.h"

namespace singa::cli {
namespace {

double PerSecond(double amount, Milliseconds time) {
  return amount / std::chrono::duration<double>(time).count();
}

Json ToJson(const BenchResult& bench) {
  Json json = {
      {"ms_per_step", bench.step.count()},
      {"mean_ms_per_step", bench.mean_step.count()},
      {"samples_per_second", PerSecond(static_cast<double>(bench.samples_per_step), bench.step)},
      {"steps_timed", bench.steps_timed},
      {"params", bench.params},
      {"flops_per_step", bench.flops_per_step},
      {"peak_rss_mb", Mebibytes(bench.peak_rss_bytes)},
      {"peak_device_mb", Mebibytes(bench.peak_device_bytes)},
      {"replayed", bench.replayed},
      {"bytes_per_step", bench.bytes_per_step},
      {"cluster", bench.cluster},
      {"device", bench.device},
      {"device_description", bench.device_description}};
  if (bench.layers.empty()) return json;
  for (const LayerTiming& layer : bench.layers) {
    json["layers"].push_back({{"name", layer.name},
                              {"forward_ms", layer.forward.count()},
                              {"backward_ms", layer.backward.count()},
                              {"flops", layer.flops}});
  }
  json["update_ms"] = bench.update.count();
  json["data_wait_ms"] = bench.data_wait.count();
  json["peak_flops_per_second"] = bench.peak_flops_per_second;
  return json;
}

void PrintLayers(const BenchResult& bench) {
  Milliseconds total = bench.data_wait + bench.update;
  for (const LayerTiming& layer : bench.layers) total += layer.forward + layer.backward;
  const auto time = [](Milliseconds ms) { return fmt::format("{:.3f}", ms.count()); };
  const auto share = [&](Milliseconds ms) { return fmt::format("{:.1f}%", 100 * ms / total); };

  std::vector<std::vector<std::string>> rows = {
      {"Layer", "Forward, ms", "Backward, ms", "Share", "GFLOP/s", "Of peak"},
      {"(wait for data)", time(bench.data_wait), "", share(bench.data_wait), "", ""}};
  for (const LayerTiming& layer : bench.layers) {
    const Milliseconds both = layer.forward + layer.backward;
    const double rate = PerSecond(layer.flops, both);
    rows.push_back(
        {layer.name, time(layer.forward), time(layer.backward), share(both),
         layer.flops > 0 ? fmt::format("{:.1f}", rate / 1e9) : "",
         layer.flops > 0 ? fmt::format("{:.0f}%", 100 * rate / bench.peak_flops_per_second) : ""});
  }
  rows.push_back({"(update)", "", time(bench.update), share(bench.update), "", ""});
  PrintTable(rows, 1);
  fmt::print(
      "\nThe measured peak is {}FLOP/s. A convolution counts its direct arithmetic, and can pass "
      "100% by doing less.\n",
      FormatLarge(bench.peak_flops_per_second));
}

void Print(const BenchResult& bench) {
  if (!bench.layers.empty()) PrintLayers(bench);
  fmt::print("{:.3f} ms per step (median of {}) on {}{}\n", bench.step.count(), bench.steps_timed,
             bench.device_description, bench.replayed ? ", replayed" : "");
  fmt::print(
      "{} samples/s, {}FLOP/s, {} parameters, {:.0f} MiB peak memory, {:.0f} MiB of tensors\n",
      FormatCount(std::llround(PerSecond(static_cast<double>(bench.samples_per_step), bench.step))),
      FormatLarge(PerSecond(bench.flops_per_step, bench.step)), FormatCount(bench.params),
      Mebibytes(bench.peak_rss_bytes), Mebibytes(bench.peak_device_bytes));
  if (bench.cluster.empty()) return;
  fmt::print("{}; the first worker sends {}B per step through the host\n", bench.cluster,
             FormatLarge(bench.bytes_per_step));
}

/// In Chrome's trace event format, whose times are microseconds.
Json TraceOf(const BenchResult& bench) {
  constexpr std::array kKinds = {"step", "wait for data", "forward", "backward", "update"};
  Json events = {{{"name", "process_name"},
                  {"ph", "M"},
                  {"pid", 1},
                  {"args", {{"name", bench.device_description}}}}};
  for (const TimedSpan& span : bench.trace) {
    const char* const kind = kKinds.at(static_cast<size_t>(span.kind));
    const bool pass =
        span.kind == TimedSpan::Kind::kForward || span.kind == TimedSpan::Kind::kBackward;
    events.push_back({{"name", pass ? bench.layers[span.layer].name : kind},
                      {"cat", kind},
                      {"ph", "X"},
                      {"ts", 1000 * span.start.count()},
                      {"dur", 1000 * span.length.count()},
                      {"pid", 1},
                      {"tid", 1}});
  }
  return {{"traceEvents", events}};
}

}  // namespace

int Bench(const Arguments& arguments) {
  const Job job = ReadJob(arguments);
  for (const std::string& notice : job.notices()) PrintNotice(notice);
  const ReplacedFile trace{arguments.trace, "trace", "--trace", R"({"traceEvents")"};
  const bool traces = !arguments.trace.empty();
  if (traces) trace.RequireExpendable();

  const BenchOptions options{std::chrono::duration<double>(arguments.seconds),
                             arguments.layers || traces};
  const BenchResult result = BenchJob(job, arguments.device, arguments.cluster, options);
  if (!result.leader) return 0;
  if (arguments.json) {
    fmt::print("{}\n", ToLine(ToJson(result)));
  } else {
    Print(result);
  }
  if (traces) trace.Write(ToLine(TraceOf(result)) + "\n");
  return 0;
}

}  // namespace singa::cli
