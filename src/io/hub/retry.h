#pragma once

#include "io/hub/client.h"
#include "io/hub/settings.h"

namespace singa::io {

/// Paces the tries of one request. Each wait is twice the last, or as long as the server asks.
class Backoff {
 public:
  /// The settings must outlive it.
  explicit Backoff(const HubSettings& settings) : settings_(settings) {}

  /// Waits before the next try. Throws HubUnavailable instead after the fifth failure in a row, or
  /// if the server asks for more than five minutes.
  void WaitAfter(const HubUnavailable& failure);
  /// Starts the count anew, as a try has made progress.
  void Reset() { failures_ = 0; }

 private:
  const HubSettings& settings_;
  int failures_ = 0;
};

/// Returns what `request` returns, and repeats it while the hub is unavailable.
template <typename Request>
auto WithRetries(const HubSettings& settings, const Request& request) {
  for (Backoff backoff(settings);;) {
    try {
      return request();
    } catch (const HubUnavailable& failure) {
      backoff.WaitAfter(failure);
    }
  }
}

}  // namespace singa::io
