// Stands in for the CUDA module. It has no run path, so the loader cannot find what it needs.
extern "C" int Needed();
extern "C" int Needy() { return Needed() + 1; }
