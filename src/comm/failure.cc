#include "comm/failure.h"

#include <new>
#include <system_error>

#include "singa/core/error.h"

namespace singa::comm {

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
  } catch (const std::system_error& error) {
    return {Kind::kOther,
            error.code() == std::errc::resource_unavailable_try_again
                ? "cannot start a thread, for lack of memory or by a limit on processes"
                : error.what()};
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
