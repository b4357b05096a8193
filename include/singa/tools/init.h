#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "singa/core/export.h"
#include "singa/data/table_options.h"

namespace singa {

struct InitOptions {
  /// Chats, texts, a table, a folder, zip or list of images, arrays, an IDX file or records. A
  /// folder with `train` in it may also have `val` and `test`.
  std::filesystem::path data;
  /// Columns of a table.
  std::vector<std::string> targets = {};
  std::vector<std::string> ignore = {};
  /// A model to fine-tune, as Model::Load takes it.
  std::filesystem::path from = {};
  /// That of the job. Empty means that of the data.
  std::string name = {};
  /// That of a table or a list, by a name that iconv knows. Empty means UTF-8.
  std::string encoding = {};
  /// "classes", "multi-label", "regression", "forecast", "masks", "text" or "chat". Empty means
  /// whatever the data shows.
  std::string task = {};
  /// Whether all of a published model is trained, and not only low-rank adapters or a head.
  bool full = false;
  /// The columns of a table that are free text. Empty means those that hold sentences.
  std::vector<std::string> texts = {};
  /// Whether pictures that cannot be read are left out and named, here and by the job.
  bool skip_broken = false;

  TableOptions table = {};
  /// Columns whose numbers are only the names of categories.
  std::vector<std::string> categorical = {};
  /// The words that stand for a missing value, as in table_conf.missing.
  std::vector<std::string> missing = {};
  /// A column whose rows stay together in the validation split, or one by which the latest rows are
  /// held out, as in a forecast. Empty means whatever the data shows, and "none" means no column.
  std::string group = {}, time = {};
  /// For a forecast: the columns that tell its series apart, and how many steps it predicts. Empty
  /// means the columns that fit, and 0 means one step.
  std::vector<std::string> series = {};
  int horizon = 0;
  /// For two classes: has the run choose a threshold by "f1", "balanced-accuracy", "accuracy",
  /// "recall=R" or "precision=P".
  std::string threshold = {};
  /// For a net in `from` that was trained on (pixel / 255 - mean) / deviation. Each has one value,
  /// or one for each channel. Empty means those that the model knows.
  std::vector<float> mean = {}, deviation = {};
};

struct NewJob {
  std::string text;                   ///< With comments, and absolute paths.
  std::vector<std::string> findings;  ///< What was inferred, for people.
};

/// Reads all the data, and makes a job that suits it. It writes nothing but what it
/// remembers of checked pictures, and any thread may call.
/// Throws InputError.
SINGA_API NewJob InitJob(const InitOptions& options);

}  // namespace singa
