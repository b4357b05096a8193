#include "io/formats/lmdb_store.h"

#include <lmdb.h>

#include <vector>

#include "core/check.h"
#include "io/folder.h"

namespace singa::io {
namespace {

class LmdbStore final : public Store {
 public:
  explicit LmdbStore(const Path& path) : path_(path) {
    const Path file = IsFolder(path) ? path / "data.mdb" : path;
    const uint64_t bytes = InputFile(file).size();
    Require(bytes > 0, "{}: the file is empty", file.string());

    MDB_env* environment = nullptr;
    Check(mdb_env_create(&environment));
    environment_.reset(environment);
    Check(mdb_env_open(environment, file.c_str(),
                       MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS, 0));
    // The file is mapped, so reading beyond its end would be fatal.
    MDB_envinfo info{};
    MDB_stat pages{};
    Check(mdb_env_info(environment, &info));
    Check(mdb_env_stat(environment, &pages));
    Require(pages.ms_psize > 0 && info.me_last_pgno < bytes / pages.ms_psize,
            "{}: the file is cut off", file.string());

    MDB_txn* transaction = nullptr;
    Check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
    transaction_.reset(transaction);
    ListValues(bytes);
    Require(!values_.empty(), "{}: the database has no records", path_.string());
  }

  const Path& path() const override { return path_; }
  int64_t size() const override { return std::ssize(values_); }
  void Read(int64_t index, std::string& value) const override { value = values_[index]; }

 private:
  void Check(int status) const {
    if (status != MDB_SUCCESS)
      Fail("{}: cannot read it as an LMDB: {}", path_.string(), mdb_strerror(status));
  }

  void ListValues(uint64_t file_bytes) {
    MDB_dbi database = 0;
    Check(mdb_dbi_open(transaction_.get(), nullptr, 0, &database));
    MDB_cursor* cursor = nullptr;
    Check(mdb_cursor_open(transaction_.get(), database, &cursor));
    const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> owner(cursor, mdb_cursor_close);
    MDB_val key{};
    MDB_val value{};
    for (int status = 0;
         (status = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) != MDB_NOTFOUND;) {
      Check(status);
      Require(value.mv_size < file_bytes, "{}: row {} is damaged", path_.string(),
              values_.size() + 1);
      values_.emplace_back(static_cast<const char*>(value.mv_data), value.mv_size);
    }
  }

  Path path_;
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_{nullptr, mdb_env_close};
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction_{nullptr, mdb_txn_abort};
  std::vector<std::string_view> values_;  // They last as long as the transaction.
};

}  // namespace

std::unique_ptr<Store> OpenLmdb(const Path& path) { return std::make_unique<LmdbStore>(path); }

}  // namespace singa::io
