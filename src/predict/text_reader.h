#pragma once

#include "data/table/text_table.h"
#include "predict/ports.h"
#include "predict/sample_reader.h"
#include "predict/table/row_reader.h"

namespace singa {

/// Makes the tokens that an encoder of text takes. Every failure is an InputError.
class TextReader {
 public:
  /// The first four are the model's, and must outlive this.
  TextReader(const LayerProto& input, const data::Tokenizer& tokenizer, const Ports& ports,
             const RowReader& rows, SampleReader::Options options)
      : input_(input),
        tokenizer_(tokenizer),
        ports_(ports),
        rows_(rows),
        options_(std::move(options)) {}

  /// `keep` names columns of a table.
  void ReadFile(const io::Path& file, std::span<const std::string> keep,
                const OnPortValues& on_batch) const;
  /// `seconds` is empty, or has a text for each of `texts`.
  void ReadTexts(std::span<const std::string> texts, std::span<const std::string> seconds,
                 const OnPortValues& on_batch) const;
  void ReadRows(std::span<const TableRow> rows, const OnPortValues& on_batch) const;

 private:
  void Read(const LayerProto& input, data::TypedTable table, std::span<const std::string> keep,
            const OnPortValues& on_batch) const;
  void Say(const std::string& notice) const;

  const LayerProto& input_;
  const data::Tokenizer& tokenizer_;
  const Ports& ports_;
  const RowReader& rows_;
  const SampleReader::Options options_;
};

}  // namespace singa
