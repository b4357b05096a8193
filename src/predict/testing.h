#pragma once

#include <functional>
#include <vector>

#include "data/text/chat/text_rows.h"
#include "predict/loaded_model.h"

namespace singa {

/// Changes the one input that a test net reads.
using InputRedirect = std::function<void(LayerProto&, DataCatalog&)>;

/// A model with the data to test it on. Every failure of the user's is an InputError.
class ModelTest {
 public:
  /// With an empty `redirect`, the data is what the model's job names. `model` must outlive it.
  ModelTest(const LoadedModel& model, const InputRedirect& redirect);

  /// Takes all the model's threads.
  Report Measure() const;
  /// The same with "exact_match".
  Report MeasureWithAnswers() const;
  std::shared_ptr<const data::Dataset> Data() const;
  /// Returns the first chats of those that Measure reads, each up to its last answer.
  std::vector<data::TextRow> Chats(size_t most = SIZE_MAX) const;

 private:
  std::shared_ptr<NeuralNet> Build(const NetSetup& options) const;

  const LoadedModel& model_;
  JobProto job_;
  NetSetup options_;
  std::string namesake_;  // The name of a file that is taken from the working directory, if any.
};

}  // namespace singa
