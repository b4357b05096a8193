#include "io/hub/observer.h"

#include <mutex>
#include <utility>

namespace singa {
namespace {

std::mutex observer_mutex;
thread_local std::function<void()> download_check;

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
  if (!download_check) return observer;
  observer.on_progress = [show = std::move(observer.on_progress),
                          check = download_check](const DownloadProgress& progress) {
    show(progress);
    if (progress.stage == DownloadProgress::Stage::kRunning) check();
  };
  return observer;
}

std::function<void()> io::SetDownloadCheck(std::function<void()> check) {
  return std::exchange(download_check, std::move(check));
}

}  // namespace singa
