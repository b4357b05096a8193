// Preloaded into a process, this counts its calls that change files, and raises SIGKILL instead of
// making call number KILL_AT_CALL. A write gets half of its bytes out first. The C library's own
// calls, such as those behind stderr, do not pass through here.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdlib>

namespace {

bool Due() {
  static const char* const fatal = std::getenv("KILL_AT_CALL");
  static std::atomic<long> calls = 0;
  return fatal != nullptr && ++calls == std::strtol(fatal, nullptr, 10);
}

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <typename... Args>
int Counted(const char* name, Args... args) {
  if (Due()) std::raise(SIGKILL);
  return Real<int(Args...)>(name)(args...);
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
    if (Due()) std::raise(SIGKILL);
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  return Real<int(const char*, int, ...)>("open")(path, flags, mode);
}

ssize_t Write(int file, const void* bytes, size_t count) {
  const bool due = Due();
  const ssize_t written = Real<decltype(Write)>("write")(file, bytes, due ? count / 2 : count);
  if (due) std::raise(SIGKILL);
  return written;
}

int Sync(int file) { return Counted("fsync", file); }
int Rename(const char* from, const char* to) { return Counted("rename", from, to); }
int MakeFolder(const char* path, mode_t mode) { return Counted("mkdir", path, mode); }
int Unlink(const char* path) { return Counted("unlink", path); }
int UnlinkAt(int folder, const char* path, int flags) {
  return Counted("unlinkat", folder, path, flags);
}
int RemoveFolder(const char* path) { return Counted("rmdir", path); }
int Remove(const char* path) { return Counted("remove", path); }
