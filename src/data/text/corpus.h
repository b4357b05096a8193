#pragma once

#include <memory>
#include <vector>

#include "data/dataset.h"
#include "data/text/vocabulary.h"

namespace singa {
class TextProto;
}

namespace singa::data {

/// A file's tokens, held in memory.
struct Corpus {
  std::string source;
  std::shared_ptr<const Vocabulary> vocabulary;
  std::vector<int32_t> tokens;
};

Vocabulary::Unit UnitOf(const TextProto& conf);

/// The one that `conf` spells out or names, or null. Throws FieldError within the layer.
std::shared_ptr<const Vocabulary> WrittenVocabulary(const TextProto& conf);
/// Makes `conf` spell it out.
void WriteVocabulary(const Vocabulary& vocabulary, TextProto& conf);

/// Without a vocabulary, it makes one for the file. An empty `encoding` means UTF-8.
std::shared_ptr<const Corpus> ReadCorpus(const io::Path& path, const TextProto& conf,
                                         std::shared_ptr<const Vocabulary> vocabulary,
                                         const std::string& encoding = {});

struct Windows {
  int64_t length;
  int64_t begin, end;  ///< The tokens to cut them from.
  /// Training drops what does not fill a window, and moves the cuts in each epoch. Evaluation pads
  /// the last window, with labels of -1.
  bool training = false;
  /// If not 0, training cuts the tokens into so many runs, and takes a window from each in turn.
  int64_t streams = 0;
};

std::shared_ptr<Dataset> CutWindows(std::shared_ptr<const Corpus> corpus, const Windows& windows);

}  // namespace singa::data
