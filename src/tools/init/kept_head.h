#pragma once

// Going on with a model's own head, where the new data asks what the model has learnt to answer.

#include "tools/init/recipe.h"

namespace singa::init {

/// Sets the survey's kept_outputs, if its labels are those that its earlier model predicts.
void SurveyEarlierHead(Survey& survey);

/// Adds the layers and the losses of such a model, except for its encoder, to the recipe's.
void KeepHead(const JobProto& model, const io::TensorFile& file, Recipe& recipe);

/// Has an input leave its classes and its targets' scaling to `known`, which is that model's.
void LeaveLabelsToModel(const LayerProto& known, LayerProto& input);

}  // namespace singa::init
