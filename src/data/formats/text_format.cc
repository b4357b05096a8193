// Running text. Its windows depend on the phase and on a vocabulary, so DataCatalog opens it.

#include "data/formats/registered.h"

namespace singa::data {

DataFormat TextFormat() {
  return {.type = kTextInput, .content = Content::kText, .keeps_format = true};
}

}  // namespace singa::data
