// Stands in for one of NVIDIA's libraries.
extern "C" int Needed() { return 41; }
