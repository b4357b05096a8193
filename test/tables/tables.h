#pragma once

#include <fmt/core.h>

#include "data/opening.h"

namespace singa::test {

class Tables : public Opening {
 protected:
  /// Saves the table, and returns an input that reads it.
  static std::string At(const std::string& content, const std::string& conf = "target: 'kind'",
                        const std::string& store = "", const std::string& file = "t.csv") {
    WriteFile(file, content);
    return fmt::format("type: kTableInput store_conf {{ path: '{}' {} }} table_conf {{ {} }}", file,
                       store, conf);
  }

  const std::string clean = "size,place,kind\n1.5,Köln,b\n3.5,Rome,a\n,Rome,b\n";
};

}  // namespace singa::test
