// Data that outgrows a container is refused before the system would kill the process.

#include <malloc.h>

#include "core/system/peak_memory.h"
#include "data/opening.h"
#include "io/memory_budget.h"

namespace singa::test {
namespace {

using MemoryLimit = Opening;

std::string Repeated(const std::string& row, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += row;
  return text;
}

TEST_F(MemoryLimit, DataThatDoesNotFitIsRefusedUnlessTheUserInsists) {
  WriteFile("table.csv", "a,b,c,d,y\n" + Repeated("1,2,3,4,x\n", 400'000));
  WriteFile("rows.csv", Repeated("1" + Repeated(",1", 99) + "\n", 50'000));
  WriteFile("text", std::string(size_t{9} << 20, 'a'));
  WriteFile("images", Idx(kIdxByte, {48, 1024, 1024}, std::string(size_t{48} << 20, 1)));
  for (const std::string input :
       {"type: kTableInput table_conf { target: 'y' } store_conf { path: 'table.csv' }",
        "type: kCSVInput store_conf { path: 'rows.csv' }",
        "type: kTextInput text_conf { length: 4 } store_conf { path: 'text' }",
        "type: kIdxInput store_conf { path: 'images' has_label: false }"}) {
    malloc_trim(0);
    const io::ScopedMemoryLimit limit(OwnRssBytes() + (size_t{40} << 20));
    EXPECT_TRUE(Fails([&] { Open(input); }, {"reading it takes more than", "--overcommit"}))
        << input;
    EXPECT_GT(DataCatalog(/*overcommit=*/true).Open(Input(input))->info().size, 0);
  }
}

}  // namespace
}  // namespace singa::test
