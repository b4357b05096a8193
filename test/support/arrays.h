#pragma once

// NumPy's files, made without the code under test.

#include <fmt/core.h>
#include <zlib.h>

#include "support/files.h"

namespace singa::test {

using Members = std::vector<std::pair<std::string, std::string>>;

template <typename Value>
std::string Bytes(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

inline std::string Little(uint64_t number, size_t bytes) {
  return Bytes<uint64_t>({number}).substr(0, bytes);
}

inline std::string Npy(const std::string& type, const std::string& shape, const std::string& values,
                       bool fortran = false, char version = 1) {
  const std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': ({}), }}   \n",
                  type[0] == '[' ? type : "'" + type + "'", fortran ? "True" : "False", shape);
  return std::string("\x93NUMPY") + version + '\0' + Little(header.size(), version == 1 ? 2 : 4) +
         header + values;
}

/// With `wide`, every size and offset is in the 64-bit extensions.
inline std::string Zip(const Members& members, bool deflated = false, bool wide = false) {
  std::string body;
  std::string directory;
  const auto narrow = [&](uint64_t number) { return Little(wide ? UINT32_MAX : number, 4); };
  for (const auto& [name, content] : members) {
    const std::string gzipped = Gzipped(content);
    const std::string packed = deflated ? gzipped.substr(10, gzipped.size() - 18) : content;
    const uLong crc = crc32(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    const std::string extra =
        wide ? Little(1, 2) + Little(24, 2) +
                   Bytes<uint64_t>({content.size(), packed.size(), body.size()})
             : "";
    const std::string fields = Little(45, 4) + Little(deflated ? 8 : 0, 6) + Little(crc, 4) +
                               narrow(packed.size()) + narrow(content.size()) +
                               Little(name.size(), 2) + Little(extra.size(), 2);
    directory += fmt::format("PK\1\2{}{}{}{}{}{}", Little(45, 2), fields, std::string(10, 0),
                             narrow(body.size()), name, extra);
    body += fmt::format("PK\3\4{}{}{}{}", fields, name, extra, packed);
  }
  const std::string wide_end =
      "PK\6\6" + Little(44, 8) + std::string(12, 0) +
      Bytes<uint64_t>({members.size(), members.size(), directory.size(), body.size()}) + "PK\6\7" +
      Little(0, 4) + Little(body.size() + directory.size(), 8) + Little(1, 4);
  return body + directory + (wide ? wide_end : "") + "PK\5\6" + Little(0, 4) +
         Little(members.size(), 2) + Little(members.size(), 2) + narrow(directory.size()) +
         narrow(body.size()) + Little(0, 2);
}

inline std::string Npz(Members members, bool deflated = false, bool wide = false) {
  for (auto& member : members) member.first += ".npy";
  return Zip(members, deflated, wide);
}

}  // namespace singa::test
