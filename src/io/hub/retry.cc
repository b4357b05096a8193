#include "io/hub/retry.h"

#include <algorithm>

#include "core/check.h"
#include "io/hub/observer.h"

namespace singa::io {

void Backoff::WaitAfter(const HubUnavailable& failure) {
  constexpr int kMostTries = 5;
  constexpr std::chrono::seconds kLongestWait{300};
  Require<HubUnavailable>(failure.retry_after() <= kLongestWait,
                          "{}, and asks to try again in {} seconds", failure.what(),
                          failure.retry_after().count());
  ++failures_;
  Require<HubUnavailable>(failures_ < kMostTries, "{}, in {} tries", failure.what(), kMostTries);
  const auto wait = std::max(failure.retry_after(), std::chrono::seconds(1 << (failures_ - 1)));
  CurrentDownloadObserver().on_notice(
      fmt::format("{}; trying again in {} s", failure.what(), wait.count()));
  settings_.wait(wait);
}

}  // namespace singa::io
