#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "singa/core/export.h"

namespace singa {

/// What libsinga throws. It never aborts or exits. The message is fit to show to a user. A failure
/// on one of singa's own threads is thrown on the caller's.
class SINGA_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A job, model, data file or argument is wrong, so trying again with it cannot succeed.
class SINGA_API InputError : public Error {
 public:
  using Error::Error;
};

/// One field of a job is wrong. Code that sees only a part of the job throws this, and its caller
/// adds the file and line.
class SINGA_API FieldError : public InputError {
 public:
  /// `field` is a path within the part that the thrower was given, such as "pooling_conf.pad" or
  /// "param[1].init". An empty one means the whole part.
  FieldError(std::string field, const std::string& message)
      : InputError(message), field_(std::move(field)) {}

  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

/// Another worker, server or process of the job has died or fallen silent. Resuming may succeed.
class SINGA_API PeerError : public Error {
 public:
  using Error::Error;
};

/// Another process of the job has failed, and has thrown this message itself.
class SINGA_API RelayedError : public Error {
 public:
  RelayedError(const std::string& message, bool bad_input)
      : Error(message), bad_input_(bad_input) {}

  /// Whether it was an InputError there.
  bool bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

/// A memory pool could not meet a request.
class SINGA_API OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

}  // namespace singa
