#include "data/table/row_layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace singa::data {
namespace {

constexpr int64_t kWeekdays = 7;
/// After its lags, a window has its level and its scale.
constexpr int64_t kWindowStatistics = 2;

using Section = int64_t RowLayout::*;

Section SectionOf(const ColumnProto& feature, bool embedded) {
  if (!embedded) return &RowLayout::plain;
  if (feature.has_word_buckets()) return &RowLayout::words;
  if (!feature.category().empty()) return feature.as_id() ? &RowLayout::ids : &RowLayout::plain;
  return IsNumber(feature) && feature.knot_size() > 1 ? &RowLayout::numbers : &RowLayout::plain;
}

int64_t WidthOf(const ColumnProto& feature) {
  if (feature.has_word_buckets()) return feature.word_buckets();
  if (!feature.category().empty()) return feature.category_size();
  return IsNumber(feature) ? 1 : kWeekdays;
}

}  // namespace

RowLayout::RowLayout(const TableProto& conf)
    : window(conf.has_forecast() ? conf.forecast().lags() + kWindowStatistics : 0), plain(window) {
  features.reserve(conf.feature_size());
  for (const ColumnProto& feature : conf.feature()) {
    const Section section = SectionOf(feature, conf.embedded());
    Slots& slots = features.emplace_back(this->*section);
    if (section == &RowLayout::ids) {
      slots.first_id = std::exchange(entries, entries + kSpecialIds + feature.category_size());
    } else {
      slots.width = WidthOf(feature);
    }
    this->*section += slots.width;
    if (section == &RowLayout::numbers) bins = std::max<int64_t>(bins, feature.knot_size() - 1);
    if (IsNumber(feature) && feature.may_be_missing()) slots.flag = plain++;
  }
  for (int i = 0; i < conf.feature_size(); ++i) {
    const Section section = SectionOf(conf.feature(i), conf.embedded());
    Slots& slots = features[i];
    if (section == &RowLayout::words) slots.first += words_at();
    if (section == &RowLayout::ids) slots.first += ids_at();
    if (section != &RowLayout::numbers) continue;
    slots.position = slots.first + positions_at();
    slots.first += numbers_at();
  }
}

std::vector<ColumnPlaces> PlacesOfColumns(const TableProto& conf) {
  const RowLayout layout(conf);
  std::vector<ColumnPlaces> columns;
  if (layout.window > 0 && !conf.target().empty()) {
    std::vector<int64_t>& places = columns.emplace_back(conf.target(0)).places;
    places.resize(layout.window);
    std::iota(places.begin(), places.end(), 0);
  }
  for (int i = 0; i < conf.feature_size(); ++i) {
    const std::string& name = conf.feature(i).name();
    if (columns.empty() || columns.back().name != name) columns.push_back({name});
    const RowLayout::Slots& slots = layout.features[i];
    std::vector<int64_t>& places = columns.back().places;
    for (int64_t k = 0; k < slots.width; ++k) places.push_back(slots.first + k);
    for (const int64_t place : {slots.flag, slots.position}) {
      if (place >= 0) places.push_back(place);
    }
  }
  return columns;
}

}  // namespace singa::data
