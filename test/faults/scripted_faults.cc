#include "faults/scripted_faults.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <sstream>

#include "core/check.h"
#include "core/random.h"
#include "core/text.h"

std::shared_ptr<const singa::comm::Faults> singa::comm::Faults::For(int attempt) {
  return std::make_shared<test::ScriptedFaults>(attempt);
}

namespace singa::test {
namespace {

constexpr std::chrono::milliseconds kResendAfter{10};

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

ScriptedFaults::ScriptedFaults(int attempt) {
  const char* const text = std::getenv("SINGA_FAULTS");
  std::istringstream words(text != nullptr ? text : "");
  int attempts = 1;
  for (std::string word; words >> word;) {
    try {
      Add(word, attempts);
    } catch (const InputError& error) {
      Fail("SINGA_FAULTS: {}: {}", word, error.what());
    }
  }
  if (attempt >= attempts) traps_.clear();
}

void ScriptedFaults::Add(const std::string& word, int& attempts) {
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
    double& share = key == "drop" ? drop_ : (key == "repeat" ? repeat_ : delay_);
    share = NumberIn<double>(values[0]);
  } else {
    RequireAmong(
        values[1], "point",
        {"start", "step", "collect", "gradient", "apply", "checkpoint", "model_shard",
         "updater_shard", "saved", "end", "send", "receive", "received", "applied", "meeting"});
    traps_.push_back(
        {key, values[0], values[1], values[2].empty() ? 0 : NumberIn<int64_t>(values[2])});
  }
}

void ScriptedFaults::Reach(const Address& who, std::string_view point, int64_t step) const {
  for (const Trap& trap : traps_) {
    if (trap.point != point || step < trap.step) continue;
    std::string name = who.ToString();
    std::erase(name, ' ');
    if (trap.who != name) continue;
    if (trap.action != "hang") kill(getpid(), trap.action == "kill" ? SIGKILL : SIGSTOP);
    while (trap.action != "freeze") pause();
  }
}

void ScriptedFaults::Disturb(comm::Link::Options& options) const {
  options.resend = !Off("resend");
  options.deduplicate = !Off("deduplicate");
  if (lossy()) options.resend_after = kResendAfter;
}

/// A delayed message leaves with the first one after its time, which a resend soon provides.
comm::Link::Outlet ScriptedFaults::Disturb(comm::Link::Outlet wire, uint64_t seed) const {
  if (!lossy()) return wire;
  std::fputs("SINGA_FAULTS disturbs the messages between processes\n", stderr);
  using Clock = std::chrono::steady_clock;
  return [this, wire = std::move(wire), seed, draws = uint64_t{0},
          delayed = std::deque<std::pair<Clock::time_point, Msg>>()](Msg msg) mutable {
    for (; !delayed.empty() && delayed.front().first <= Clock::now(); delayed.pop_front())
      wire(std::move(delayed.front().second));
    const auto meets = [&](double share) { return RandomUniform(seed, draws++) < share; };
    if (meets(drop_)) return;
    if (meets(repeat_)) wire(msg);
    if (meets(delay_)) {
      delayed.emplace_back(Clock::now() + 2 * kResendAfter, std::move(msg));
    } else {
      wire(std::move(msg));
    }
  };
}

bool ScriptedFaults::Off(std::string_view safeguard) const {
  return std::ranges::count(off_, safeguard) > 0;
}

}  // namespace singa::test
