#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "singa/core/error.h"

namespace singa {
class StoreProto;
}

namespace singa::data {

/// A label is none of the classes that the input was given.
class UnknownClassError : public InputError {
 public:
  using InputError::InputError;
};

/// The numbers of classes by their names: those that `store` has, or else the sorted ones.
Labels LabelsByName(std::span<const std::string_view> written, const StoreProto& store,
                    const std::function<std::string(int64_t)>& locate);

/// Adds a notice if two of the names differ only in case, punctuation or the way a number is
/// written.
void NoteLookalikes(std::span<const std::string> names, const std::string& where,
                    std::vector<std::string>& notices);

}  // namespace singa::data
