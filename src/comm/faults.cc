#include "comm/faults.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "core/check.h"
#include "core/text.h"

namespace singa::comm {
namespace {

template <typename Number>
Number NumberIn(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  Require(error == std::errc() && end == text.data() + text.size() && number >= 0,
          "\"{}\" is not a number from 0 up", text);
  return number;
}

void RequireAmong(const std::string& word, const char* kind, const std::vector<std::string>& all) {
  Require(std::ranges::count(all, word) > 0, "there is no {} \"{}\"; {}", kind, word,
          Suggest(word, all));
}

}  // namespace

Faults Faults::FromEnvironment(int attempt) {
  Faults faults;
  const char* const text = std::getenv("SINGA_FAULTS");
  std::istringstream words(text != nullptr ? text : "");
  int attempts = 1;
  for (std::string word; words >> word;) {
    try {
      faults.Add(word, attempts);
      faults.asked_ = true;
    } catch (const InputError& error) {
      Fail("SINGA_FAULTS: {}: {}", word, error.what());
    }
  }
  if (attempt >= attempts) faults.traps_.clear();
  return faults;
}

void Faults::Add(const std::string& word, int& attempts) {
  std::istringstream parts(word);
  std::string key;
  std::array<std::string, 3> values;
  std::getline(parts, key, '=');
  for (std::string& value : values) std::getline(parts, value, ':');
  RequireAmong(key, "fault",
               {"kill", "freeze", "hang", "drop", "repeat", "delay", "off", "attempts"});
  if (key == "attempts") {
    attempts = NumberIn<int>(values[0]);
  } else if (key == "off") {
    RequireAmong(values[0], "safeguard", {"resend", "deduplicate", "meeting", "restore"});
    off_.push_back(values[0]);
  } else if (key == "drop" || key == "repeat" || key == "delay") {
    double& share = key == "drop" ? wire_.drop : (key == "repeat" ? wire_.repeat : wire_.delay);
    share = NumberIn<double>(values[0]);
  } else {
    RequireAmong(values[1], "point",
                 {"start", "step", "collect", "gradient", "apply", "checkpoint", "saved", "end",
                  "send", "receive", "received", "applied", "meeting"});
    traps_.push_back(
        {key, values[0], values[1], values[2].empty() ? 0 : NumberIn<int64_t>(values[2])});
  }
}

void Faults::Reach(const Address& who, std::string_view point, int64_t step) const {
  for (const Trap& trap : traps_) {
    if (trap.point != point || step < trap.step) continue;
    std::string name = who.ToString();
    std::erase(name, ' ');
    if (trap.who != name) continue;
    if (trap.action != "hang") kill(getpid(), trap.action == "kill" ? SIGKILL : SIGSTOP);
    while (trap.action != "freeze") pause();
  }
}

bool Faults::Off(std::string_view safeguard) const {
  return std::ranges::count(off_, safeguard) > 0;
}

}  // namespace singa::comm
