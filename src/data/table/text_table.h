#pragma once

// A table whose texts a tokenizer turns into an encoder's input. Every failure is an InputError.

#include <array>
#include <memory>

#include "data/table/table_rows.h"
#include "data/text/tokenizer/tokenizer.h"

namespace singa::data {

/// The fields of such an input: the tokens, and for each whether it is of a pair's second text.
inline constexpr std::array kTokenFields = {"ids", "types"};

/// Lists those fields in an input that has no data, each as long as a text may be.
void CompleteTextTable(LayerProto& input);

/// Reads the input's file. One that ends in .txt has a text on each line. Where the input names no
/// text or no target, the columns that can only be meant are written into it.
TypedTable ReadTextTable(LayerProto& input);

/// The values of kTokenFields for some texts.
struct TokenizedTexts {
  std::array<FieldValues, kTokenFields.size()> fields;
  int64_t truncated = 0;  ///< How many of the texts are cut off.
};
/// Takes the rows from `first` up to `end` of a table whose texts have been parsed.
TokenizedTexts TokenizeRows(const LayerProto& input, const Tokenizer& tokenizer, TypedTable& table,
                            size_t first, size_t end, int threads);

/// Says that so many of the table's texts are cut off.
std::string TruncationNotice(const LayerProto& input, const TypedTable& table, int64_t truncated);

std::shared_ptr<Dataset> OpenTextTable(LayerProto& input, TypedTable table,
                                       const Tokenizer& tokenizer);

}  // namespace singa::data
