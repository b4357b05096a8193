#include "c_api/status.h"

#include <cxxabi.h>

#include <new>

#include "core/printable.h"
#include "core/system/cancellation.h"
#include "singa/core/version.h"

namespace singa::c_api {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

SingaStatus Remember(SingaStatus status, const char* message) {
  try {
    last_message = Printable(message);
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

}  // namespace

SingaStatus StatusOfException() {
  try {
    throw;
  } catch (const InputError& error) {
    return Remember(SINGA_BAD_INPUT, error.what());
  } catch (const RelayedError& error) {
    return Remember(error.bad_input() ? SINGA_BAD_INPUT : SINGA_FAILED, error.what());
  } catch (const OutOfMemoryError& error) {
    return Remember(SINGA_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return Remember(SINGA_OUT_OF_MEMORY, "out of memory");
  } catch (const Cancelled& error) {
    return Remember(SINGA_STOPPED, error.what());
  } catch (const std::exception& error) {
    return Remember(SINGA_FAILED, error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being ended, and glibc aborts if that does not go on.
  } catch (...) {
    return Remember(SINGA_FAILED, "a plug-in threw what is no std::exception");
  }
}

char* NewText(std::string_view text) {
  char* const copy = new char[text.size() + 1]();
  text.copy(copy, text.size());
  return copy;
}

}  // namespace singa::c_api

const char* SingaVersion() {
  static const std::string version(singa::Version());  // It is too short to allocate.
  return version.c_str();
}

const char* SingaLastError() { return singa::c_api::last_error; }

void SingaTextFree(char* text) { delete[] text; }
