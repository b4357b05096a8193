#pragma once

// What an input's store_conf asks for, and what people are told about their data.

#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace singa {
class StoreProto;
}  // namespace singa

namespace singa::data {

/// Lines for people: its remarks, its duplicates, and how many samples each class has.
std::vector<std::string> Describe(const Dataset& dataset, const StoreProto& store);

/// That of one sample, as `store.shape` gives it. Its rank is 0 if that is left out.
Shape WrittenShape(const StoreProto& store);

/// How many may decode or augment.
int ThreadsOf(const StoreProto& store);

/// The first few, each on a line of its own after a newline.
std::string ListFaults(std::span<const std::string> faults);

}  // namespace singa::data
