add_executable(fma_peak fma_peak.cc)
# It is for the machine that builds it, and may not run on another.
target_compile_options(fma_peak PRIVATE -O3 -march=native -ffp-contract=fast)
target_link_libraries(fma_peak PRIVATE singa_options OpenMP::OpenMP_CXX)
