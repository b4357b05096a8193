#pragma once

// Windows of a table's series as samples. Each has the target's past, the calendar of the first
// step to predict, and the other columns as they were in the window's last row.

#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/table/typed_table.h"

namespace singa::data {

/// Has every window whose next values are known. It writes what it fits into the input, and throws
/// InputError.
std::shared_ptr<Dataset> OpenForecast(LayerProto& input, TypedTable& table);

/// The window at the end of each series.
struct LastWindows {
  struct End {
    std::vector<std::string> key;
    std::vector<double> times = {};  ///< Of the steps to predict.
  };

  std::shared_ptr<const Dataset> windows;  ///< It has no labels.
  std::vector<End> ends;
};

/// `input` is a model's. Throws InputError.
LastWindows ReadLastWindows(LayerProto input);

}  // namespace singa::data
