# The whole library as objects. Tests link these, and so reach the symbols that libsinga hides.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS *.cc)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(singa_objects OBJECT ${library_sources})
set_target_properties(singa_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(singa_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(singa_objects PUBLIC
  singa_options singa_proto $<TARGET_OBJECTS:singa_proto>
  Threads::Threads OpenMP::OpenMP_CXX ZLIB::ZLIB fmt::fmt nlohmann_json::nlohmann_json
  singa_deps::dnnl singa_deps::openblas singa_deps::xxhash)
set_source_files_properties(core/version.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_VERSION="${PROJECT_VERSION}")

# Kernels read neither errno nor the floating-point flags, and keeping those exact would stop their
# loops from vectorising. Unlike -ffast-math, this keeps NaN, infinity and the order of sums.
file(GLOB kernel_sources CONFIGURE_DEPENDS backend/cpu/*.cc)
set_source_files_properties(${kernel_sources} PROPERTIES
  COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")

add_library(singa SHARED)
add_library(singa::singa ALIAS singa)
set_target_properties(singa PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(singa PRIVATE singa_objects)
target_include_directories(singa PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(singa PUBLIC cxx_std_20)

# The command line sees only the public API.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(singa_cli ${cli_sources})
set_target_properties(singa_cli PROPERTIES OUTPUT_NAME singa)
target_include_directories(singa_cli PRIVATE .)
target_link_libraries(singa_cli PRIVATE
  singa singa_options CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
