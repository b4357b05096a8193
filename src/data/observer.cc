#include "data/observer.h"

#include <mutex>

namespace singa {
namespace {

std::mutex data_observer_mutex;

/// Guarded by that mutex. It is never destroyed, as a thread may read while the host exits.
DataObserver& InstalledDataObserver() {
  static auto* const observer = new DataObserver;
  return *observer;
}

}  // namespace

void ObserveData(DataObserver observer) {
  const std::scoped_lock lock(data_observer_mutex);
  InstalledDataObserver() = std::move(observer);
}

DataObserver data::CurrentDataObserver() {
  const std::scoped_lock lock(data_observer_mutex);
  DataObserver observer = InstalledDataObserver();
  if (!observer.on_progress) observer.on_progress = [](const CheckProgress&) {};
  if (!observer.on_notice) observer.on_notice = [](const std::string&) {};
  return observer;
}

const std::atomic<bool>*& data::ScopedStop::Flag() {
  thread_local const std::atomic<bool>* flag = nullptr;
  return flag;
}

}  // namespace singa
