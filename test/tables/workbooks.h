#pragma once

#include <fmt/core.h>

#include "support/arrays.h"

namespace singa::test {

/// Takes the name and the XML rows of each sheet. Style 1 is a date, and style 2 a percentage.
inline std::string Workbook(const Members& sheets, const Strings& shared_strings) {
  Members members;
  std::string list;
  std::string relationships;
  for (const auto& [name, rows] : sheets) {
    const size_t number = members.size() + 1;
    list += fmt::format(R"(<sheet name="{}" r:id="id{}"/>)", name, number);
    relationships +=
        fmt::format(R"(<Relationship Id="id{0}" Target="worksheets/{0}.xml"/>)", number);
    members.emplace_back(fmt::format("xl/worksheets/{}.xml", number),
                         "<worksheet><sheetData>" + rows + "</sheetData></worksheet>");
  }
  std::string strings;
  for (const std::string& each : shared_strings) strings += "<si><t>" + each + "</t></si>";
  members.emplace_back("xl/workbook.xml", "<workbook><sheets>" + list + "</sheets></workbook>");
  members.emplace_back("xl/_rels/workbook.xml.rels",
                       "<Relationships>" + relationships + "</Relationships>");
  members.emplace_back("xl/sharedStrings.xml", "<sst>" + strings + "</sst>");
  members.emplace_back(
      "xl/styles.xml",
      R"(<styleSheet><numFmts><numFmt numFmtId="164" formatCode="dd\.mm\.yyyy"/></numFmts>
      <cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="10"/></cellXfs></styleSheet>)");
  return Zip(members);
}

}  // namespace singa::test
