#include "job/old_jobs.h"

#include <algorithm>
#include <cmath>

#include "singa/net/initializer.h"
#include "singa/net/registry.h"
#include "singa/record.pb.h"
#include "support/lmdb.h"

namespace singa::test {
namespace {

constexpr int kSamples = 30;

class OldJobsRamp final : public Initializer {
 public:
  void Fill(const ParamSpec& /*spec*/, const RandomNumbers& /*random*/,
            std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i) values[i] = 0.1F * static_cast<float>(i);
  }
};
SINGA_REGISTER(OldJobsRamp);

/// The third of the pixels that is bright is the class.
std::string Pixels(int row, int count) {
  std::string pixels(count, 0);
  for (int i = 0; i < count; ++i)
    pixels[i] = static_cast<char>((i * 3 / count == row % 3 ? 200 : 0) + (i * 37 + row * 11) % 50);
  return pixels;
}

void WritePhotos() {
  constexpr int kValues = 3 * 232 * 232;
  Strings photos;
  for (int row = 0; row < 6; ++row) {
    CaffeDatum datum;
    datum.set_channels(3);
    datum.set_height(232);
    datum.set_width(232);
    datum.set_data(Pixels(row, kValues));
    datum.set_label(row % 3);
    photos.push_back(datum.SerializeAsString());
  }
  WriteLmdb("photos_lmdb", photos);
  CaffeBlob mean;
  mean.mutable_data()->Resize(kValues, 90);
  WriteFile("mean.binaryproto",
            "\x08\x01\x10\x03\x18\xE8\x01\x20\xE8\x01" + mean.SerializeAsString());
}

}  // namespace

OldJobs::OldJobs() {
  fs::copy(SINGA_SOURCE_DIR "/test/job/old", ".");
  Strings digits;
  Strings shard;
  Strings colour;
  std::string table;
  for (int row = 0; row < kSamples; ++row) {
    digits.push_back(PixelRecord(Pixels(row, 784), row % 3, {28, 28}));
    ShardRecord record;
    EXPECT_TRUE(record.mutable_image()->ParseFromString(digits.back()));
    shard.push_back(std::string("\x08\x00", 2) + record.SerializeAsString());
    colour.push_back(PixelRecord(Pixels(row, 3072), row % 3, {3, 32, 32}));
    table += std::to_string(row % 3);
    for (const char pixel : Pixels(row, 36))
      table += ";" + std::to_string(static_cast<uint8_t>(pixel));
    table += "\n";
  }
  WriteFile("digits.bin", Kv(digits));
  WriteFile("digits_shard/shard.dat", Kv(shard));
  WriteFile("colour.bin", Kv(colour));
  WriteFile("mean.bin", Kv({DataRecord(std::vector<float>(3072, 90))}));
  WriteFile("table.csv", table);
  std::string deviations = "80";
  for (int i = 1; i < 36; ++i) deviations += ";80";
  WriteFile("std.csv", deviations + "\n");
  std::string text;
  for (int i = 0; i < 40; ++i) text += "abcde";
  WriteFile("text.txt", text);
  WriteFile("vocab.txt", "edcba");
  WritePhotos();
}

RunResult OldJobs::Train(const std::string& name, const Strings& overrides, int workers) {
  reports.clear();
  notices.clear();
  return Driver(Job::FromFile(name + ".conf", overrides), {.threads = 1}, {.workers = workers})
      .Train({.existing = ExistingRun::kOverwrite,
              .on_report = [&](const Report& report) { reports.push_back(report); },
              .on_notice = [&](const std::string& notice) { notices += notice + "\n"; }});
}

std::vector<double> OldJobs::Curve(const std::string& metric) const {
  const char* const phase =
      std::ranges::count(reports, "test", &Report::phase) > 0 ? "test" : "train";
  std::vector<double> values;
  for (const Report& report : reports) {
    if (report.phase == phase) values.push_back(report.Find(metric).value_or(NAN));
  }
  return values;
}

double OldJobs::First(const std::string& metric) const { return Curve(metric).at(0); }
double OldJobs::Last(const std::string& metric) const { return Curve(metric).back(); }

}  // namespace singa::test
