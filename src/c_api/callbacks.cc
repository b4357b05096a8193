#include "c_api/callbacks.h"

#include <mutex>

#include "c_api/status.h"
#include "core/printable.h"
#include "io/file.h"

namespace singa::c_api {
namespace {

class ForeignDisplay final : public ProgressDisplay {
 public:
  explicit ForeignDisplay(const SingaDisplay& display) : display_(display) {
    Require(display.print != nullptr && display.draw_bar != nullptr && display.columns != nullptr,
            "a display needs all three of its functions");
  }

  void Print(const std::string& line) override {
    display_.print(display_.user, Printable(line).c_str());
  }
  void DrawBar(const std::string& bar) override { display_.draw_bar(display_.user, bar.c_str()); }
  int columns() const override { return display_.columns(display_.user); }

 private:
  const SingaDisplay display_;
};

std::mutex display_mutex;

/// Guarded by display_mutex. It is never destroyed, as a thread may train while the host exits.
std::shared_ptr<ProgressDisplay>& InstalledDisplay() {
  static auto* const display = new std::shared_ptr<ProgressDisplay>;
  return *display;
}

}  // namespace

CallScope::CallScope(const SingaCallbacks* callbacks)
    : callbacks_(callbacks != nullptr ? *callbacks : SingaCallbacks{}), cancellation_(stop()) {}

const std::atomic<bool>* CallScope::stop() const {
  return callbacks_.stop != nullptr ? &callbacks_.stop->is_set : nullptr;
}

NoticeCallback CallScope::OnNotice() const {
  if (callbacks_.on_notice == nullptr) return {};
  return [on_notice = callbacks_.on_notice, user = callbacks_.user](const std::string& notice) {
    // Without NVIDIA's driver, that "auto" is the CPU is no news, and a program would log it.
    if (notice.starts_with("device \"auto\"") && !io::Exists("/dev/nvidiactl")) return;
    on_notice(user, Printable(notice).c_str());
  };
}

std::shared_ptr<ProgressDisplay> CurrentDisplay() {
  const std::scoped_lock lock(display_mutex);
  return InstalledDisplay();
}

}  // namespace singa::c_api

SingaStatus SingaStopFlagCreate(SingaStopFlag** flag) {
  return singa::c_api::Returning(flag, [] { return new SingaStopFlag(); });
}

void SingaStopFlagSet(SingaStopFlag* flag) {
  if (flag != nullptr) flag->is_set = true;
}

void SingaStopFlagFree(SingaStopFlag* flag) { delete flag; }

SingaStatus SingaSetDisplay(const SingaDisplay* display) {
  namespace api = singa::c_api;
  return api::Guarded([&] {
    const auto own = display != nullptr ? std::make_shared<api::ForeignDisplay>(*display) : nullptr;
    const std::scoped_lock lock(api::display_mutex);
    singa::ObserveDownloads(own ? singa::ShowDownloadsOn(own) : singa::DownloadObserver());
    singa::ObserveData(own ? singa::ShowDataChecksOn(own) : singa::DataObserver());
    api::InstalledDisplay() = own;
  });
}
