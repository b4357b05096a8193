add_executable(fma_peak fma_peak.cc)
# It measures the machine that builds it, and is never shipped.
target_compile_options(fma_peak PRIVATE -O3 -march=native -ffp-contract=fast)
target_link_libraries(fma_peak PRIVATE singa_options OpenMP::OpenMP_CXX)
