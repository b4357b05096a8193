#include "comm/watch.h"

#include <algorithm>

#include "core/check.h"

namespace singa::comm {

void Watch::Raise(const std::exception_ptr& failure) {
  std::call_once(once_, [&] {
    failure_ = failure;
    raised_ = true;
  });
}

void Watch::Guard(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    Raise(std::current_exception());
  }
}

void Watch::Check() const {
  if (raised_) std::rethrow_exception(failure_);
}

bool Patience::Exhausted() {
  const Clock::time_point now = Clock::now();
  waited_ += std::min<Seconds>(now - asked_, 4 * kSlice);
  asked_ = now;
  return waited_ > limit_;
}

void Patience::Renew() {
  waited_ = {};
  asked_ = Clock::now();
}

void Patience::Endure(const Watch& watch, const std::function<std::string()>& who) {
  watch.Check();
  if (!Exhausted()) return;
  Fail<PeerError>(
      "{} has not answered for {:g} s; if it is only slow, raise cluster.timeout_seconds", who(),
      limit_.count());
}

Failure Failure::Of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    return {Kind::kInput, error.what()};
  } catch (const PeerError& error) {
    return {Kind::kPeer, error.what()};
  } catch (const RelayedError& error) {
    return {Kind::kRelayed, error.what()};
  } catch (const std::bad_alloc&) {
    return {Kind::kOther, "out of memory"};
  } catch (const std::exception& error) {
    return {Kind::kOther, error.what()};
  } catch (...) {
    return {Kind::kOther, "an exception of unknown type"};
  }
}

Failure Failure::Parse(std::string_view bytes) {
  if (bytes.empty()) return {};
  return {static_cast<Kind>(bytes.front()), std::string(bytes.substr(1))};
}

std::exception_ptr Failure::Relayed() const {
  return std::make_exception_ptr(RelayedError(message, kind == Kind::kInput));
}

}  // namespace singa::comm
