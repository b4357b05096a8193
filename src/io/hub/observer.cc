#include "io/hub/observer.h"

#include <mutex>
#include <utility>

namespace singa {
namespace {

std::mutex observer_mutex;

/// Guarded by observer_mutex. It is never destroyed, as a thread may download while the host exits.
DownloadObserver& InstalledObserver() {
  static auto* const observer = new DownloadObserver;
  return *observer;
}

}  // namespace

void ObserveDownloads(DownloadObserver observer) {
  const std::scoped_lock lock(observer_mutex);
  InstalledObserver() = std::move(observer);
}

DownloadObserver io::CurrentDownloadObserver() {
  const std::scoped_lock lock(observer_mutex);
  DownloadObserver observer = InstalledObserver();
  if (!observer.on_progress) observer.on_progress = [](const DownloadProgress&) {};
  if (!observer.on_notice) observer.on_notice = [](const std::string&) {};
  return observer;
}

}  // namespace singa
