#pragma once

#include <string>

#include "io/file.h"

namespace singa::io {

/// A file of values that can be read in any order. Threads may share one.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual const Path& path() const = 0;
  virtual int64_t size() const = 0;
  virtual void Read(int64_t index, std::string& value) const = 0;
};

}  // namespace singa::io
