#pragma once

#include <gtest/gtest.h>
#include <lmdb.h>

#include "support/files.h"

namespace singa::test {

inline void WriteLmdb(const std::string& folder, Strings values) {
  fs::create_directory(folder);
  MDB_env* environment = nullptr;
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  mdb_env_create(&environment);
  mdb_env_set_mapsize(environment, size_t{1} << 24);
  ASSERT_EQ(mdb_env_open(environment, folder.c_str(), MDB_NOSYNC, 0600), 0);
  mdb_txn_begin(environment, nullptr, 0, &transaction);
  mdb_dbi_open(transaction, nullptr, 0, &database);
  for (size_t i = 0; i < values.size(); ++i) {
    std::string name = std::to_string(100 + i);
    MDB_val key{name.size(), name.data()};
    MDB_val value{values[i].size(), values[i].data()};
    EXPECT_EQ(mdb_put(transaction, database, &key, &value, 0), 0);
  }
  EXPECT_EQ(mdb_txn_commit(transaction), 0);
  mdb_env_close(environment);
}

}  // namespace singa::test
