// A job's weights_conf: how the names in other people's files become those of the net.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"

namespace singa {

class Job;

/// It remembers which rules have matched. Every failure is an InputError with the rule's place.
class WeightRules {
 public:
  /// There are none.
  WeightRules() = default;
  explicit WeightRules(const Job& job);

  /// Drops the file's ignored tensors, and renames the others unless they are `settled`.
  void Apply(io::TensorFile& file, const std::string& source,
             const std::function<bool(const std::string&)>& settled);
  /// Whether the net's parameter of that name keeps its first values.
  bool IsFresh(const std::string& name);

  /// A notice for each `rename` and `ignore` that has matched nothing in any file so far.
  std::vector<std::string> IdleForFiles() const;
  /// The same for `fresh`, and the names that it was asked about.
  std::vector<std::string> IdleForNet() const;

 private:
  struct Rule {
    std::string place;
    std::string from;
    std::string to = {};
    bool used = false;
  };

  static bool AnyFits(std::vector<Rule>& rules, const std::string& name);

  std::vector<Rule> renames_, ignored_, fresh_;
};

}  // namespace singa
