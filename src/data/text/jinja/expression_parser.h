#pragma once

#include "data/text/jinja/syntax.h"
#include "data/text/jinja/token_cursor.h"

namespace singa::data::jinja {

Node ParseExpression(TokenCursor& cursor);
/// An expression, or several with commas as a tuple. Without `conditional`, it ends before an `if`.
Node ParseTuple(TokenCursor& cursor, bool conditional = true);

}  // namespace singa::data::jinja
