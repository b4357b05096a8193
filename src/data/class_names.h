#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "data/table/names.h"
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

/// Returns the commonest spelling of each name, sorted.
std::vector<std::string> ClassNamesOf(std::span<const CountedName> written);

/// The numbers of classes by their names: those that `store` has, or else ClassNamesOf them. A
/// label may be spelt in any way that a NameIndex or `published_classes` allows.
Labels LabelsByName(std::span<const std::string_view> written, const StoreProto& store,
                    const std::function<std::string(int64_t)>& locate);

/// Returns the names in a list of classes, which any of those characters separates.
std::vector<std::string_view> SplitTags(std::string_view list, std::string_view separators);

/// As LabelsByName, for such lists. Each sample gets a 0 or a 1 for each class.
Labels LabelsByTags(std::span<const std::string_view> lists, std::string_view separators,
                    const StoreProto& store, const std::function<std::string(int64_t)>& locate);

/// Gives `store` the classes of `fit`, unless it has its own.
void TakeClasses(const StoreProto& fit, StoreProto& store);

/// Adds a notice if two of the names differ only in case, punctuation or the way a number is
/// written.
void NoteLookalikes(std::span<const std::string> names, const std::string& where,
                    std::vector<std::string>& notices);

}  // namespace singa::data
