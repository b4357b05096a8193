// Preloaded into a process, this counts its calls that change files, and makes one of them fail.
//
//   KILL_AT_CALL=N    Raises SIGKILL instead of making that call.
//   FULL_AT_CALL=N    The disk is full for that call alone.
//   FULL_FROM_CALL=N  It is full for that call and all later ones.
//
// A write gets half of its bytes out first. Removing needs no room, and so counts only for a kill.
// The C library's own calls, such as those behind stderr, do not pass through here.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace {

long Setting(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? 0 : std::strtol(value, nullptr, 10);
}

bool Kills() {
  static const bool kills = Setting("KILL_AT_CALL") > 0;
  return kills;
}

bool Due(bool needs_room) {
  static const long once = Setting("KILL_AT_CALL") + Setting("FULL_AT_CALL");
  static const long from = Setting("FULL_FROM_CALL");
  static std::atomic<long> calls = 0;
  if (!needs_room && !Kills()) return false;
  const long call = ++calls;
  return call == once || (from > 0 && call >= from);
}

int Fail() {
  if (Kills()) std::raise(SIGKILL);
  std::fputs("[the disk is full]\n", stderr);
  errno = ENOSPC;
  return -1;
}

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <typename... Args>
int Growing(const char* name, Args... args) {
  return Due(true) ? Fail() : Real<int(Args...)>(name)(args...);
}

template <typename... Args>
int Removing(const char* name, Args... args) {
  return Due(false) ? Fail() : Real<int(Args...)>(name)(args...);
}

}  // namespace

// The symbols are named apart from the functions, so that these clash with no system header.
int Open(const char* path, int flags, ...) __asm__("open");
ssize_t Write(int file, const void* bytes, size_t count) __asm__("write");
int Sync(int file) __asm__("fsync");
int Rename(const char* from, const char* to) __asm__("rename");
int MakeFolder(const char* path, mode_t mode) __asm__("mkdir");
int Unlink(const char* path) __asm__("unlink");
int UnlinkAt(int folder, const char* path, int flags) __asm__("unlinkat");
int RemoveFolder(const char* path) __asm__("rmdir");
int Remove(const char* path) __asm__("remove");

int Open(const char* path, int flags, ...) {
  mode_t mode = 0;
  if ((flags & O_CREAT) != 0) {
    if (Due(true)) return Fail();
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  return Real<int(const char*, int, ...)>("open")(path, flags, mode);
}

ssize_t Write(int file, const void* bytes, size_t count) {
  struct stat status{};
  const bool due = Due(fstat(file, &status) == 0 && S_ISREG(status.st_mode));
  const ssize_t written = Real<decltype(Write)>("write")(file, bytes, due ? count / 2 : count);
  return due ? Fail() : written;
}

int Sync(int file) { return Growing("fsync", file); }
int Rename(const char* from, const char* to) { return Growing("rename", from, to); }
int MakeFolder(const char* path, mode_t mode) { return Growing("mkdir", path, mode); }
int Unlink(const char* path) { return Removing("unlink", path); }
int UnlinkAt(int folder, const char* path, int flags) {
  return Removing("unlinkat", folder, path, flags);
}
int RemoveFolder(const char* path) { return Removing("rmdir", path); }
int Remove(const char* path) { return Removing("remove", path); }
