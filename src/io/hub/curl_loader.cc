#include "io/hub/curl_loader.h"

#include <dlfcn.h>

#include "core/check.h"
#include "core/system/module_path.h"

namespace singa::io {

const CurlModule& LoadCurlModule() {
  const std::string path = ModulePath("libsinga_curl.so", "SINGA_CURL_MODULE");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    Fail("singa's module for downloads, which needs libcurl, cannot be loaded: {}", dlerror());
  auto* const entry =
      reinterpret_cast<decltype(&SingaCurlModule)>(dlsym(library, "SingaCurlModule"));
  Require(entry != nullptr && std::string_view(entry()->interface) == SINGA_CURL_INTERFACE,
          "{} is not the curl module of this build of singa", path);
  return *entry();
}

}  // namespace singa::io
