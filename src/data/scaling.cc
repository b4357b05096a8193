#include "data/scaling.h"

#include <algorithm>

#include "data/format.h"
#include "singa/job.pb.h"

namespace singa::data {

bool HasScaling(const LayerProto& input) {
  return !IsText(input) && !IsTable(input) && !Holds(input, Content::kFields);
}

bool HaveSameScaling(const StoreProto& a, const StoreProto& b) {
  return std::ranges::equal(a.mean_value(), b.mean_value()) &&
         std::ranges::equal(a.std_value(), b.std_value());
}

void TakeScaling(const StoreProto& fit, StoreProto& store) {
  if (store.mean_value().empty() && !store.has_mean_file()) {
    *store.mutable_mean_value() = fit.mean_value();
    if (fit.has_mean_file()) store.set_mean_file(fit.mean_file());
  }
  if (store.std_value().empty() && !store.has_std_file()) {
    *store.mutable_std_value() = fit.std_value();
    if (fit.has_std_file()) store.set_std_file(fit.std_file());
  }
  if (!store.has_channel_order() && fit.has_channel_order())
    store.set_channel_order(fit.channel_order());
  // An input with a mean or std of its own may have been given those for another range.
  if (store.pixel_range().empty() && HaveSameScaling(store, fit))
    *store.mutable_pixel_range() = fit.pixel_range();
}

}  // namespace singa::data
