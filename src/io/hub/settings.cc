#include "io/hub/settings.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "core/check.h"
#include "core/system/module_path.h"
#include "core/text.h"

namespace singa::io {
namespace {

/// Job scripts and container files leave a leading "~" as it is, and huggingface_hub expands it.
Path PathVariable(const char* variable) {
  const std::string value = Environment(variable);
  return value == "~" || value.starts_with("~/") ? Environment("HOME") + value.substr(1) : value;
}

/// Empty if no variable says where.
Path HubHome() {
  if (Path home = PathVariable("HF_HOME"); !home.empty()) return home;
  if (const Path caches = PathVariable("XDG_CACHE_HOME"); !caches.empty())
    return caches / "huggingface";
  const Path home = Environment("HOME");
  return home.empty() ? home : home / ".cache/huggingface";
}

Path CacheFolder() {
  for (const char* variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (Path cache = PathVariable(variable); !cache.empty()) return cache;
  }
  const Path home = HubHome();
  Require(!home.empty(), "HOME is not set, so set HF_HOME to a folder for the hub's files");
  return home / "hub";
}

std::string WithoutSpaceAround(const std::string& text) {
  constexpr const char* kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string::npos) return "";
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

bool IsOffline() {
  const std::string value = Lowered(WithoutSpaceAround(Environment("HF_HUB_OFFLINE")));
  if (value == "1" || value == "on" || value == "yes" || value == "true") return true;
  Require(value.empty() || value == "0" || value == "off" || value == "no" || value == "false",
          "HF_HUB_OFFLINE is \"{}\"; set it to 1 or 0", value);
  return false;
}

std::chrono::seconds Timeout() {
  constexpr int64_t kLongest = 3600;
  const std::string value = Environment("HF_HUB_DOWNLOAD_TIMEOUT");
  if (value.empty()) return HttpOptions().timeout;
  int64_t seconds = 0;
  const char* const end = value.data() + value.size();
  Require(std::from_chars(value.data(), end, seconds).ptr == end && seconds > 0,
          "HF_HUB_DOWNLOAD_TIMEOUT is \"{}\"; set it to a whole number of seconds, from 1 on",
          value);
  return std::chrono::seconds(std::min(seconds, kLongest));
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  std::string endpoint = WithoutSpaceAround(Environment("HF_ENDPOINT"));
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.endpoint = endpoint,
          .cache = std::filesystem::absolute(CacheFolder()),
          .offline = IsOffline(),
          .http = {.certificate_file = Environment("SSL_CERT_FILE"),
                   .certificate_folder = Environment("SSL_CERT_DIR"),
                   .timeout = Timeout()},
          .wait = [](std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }};
}

std::string HubToken() {
  constexpr uint64_t kLongestFile = 1 << 16;
  std::string source = "HF_TOKEN";
  std::string token = WithoutSpaceAround(Environment("HF_TOKEN"));
  if (token.empty()) {
    Path file = PathVariable("HF_TOKEN_PATH");
    if (file.empty() && !HubHome().empty()) file = HubHome() / "token";
    if (!Exists(file)) return "";
    source = file;
    token = WithoutSpaceAround(InputFile(file).ReadAll(kLongestFile));
  }
  // A line end would start another header.
  Require(std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }),
          "{} holds more than a token, which is one word of ASCII", source);
  return token;
}

}  // namespace singa::io
