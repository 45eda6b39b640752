// Preloaded, this answers as the CUDA runtime does on a machine without a GPU whose driver is of
// the version MOCK_DRIVER_VERSION. 0 is no driver.
#include <cstdlib>
#include <string>

namespace {

// The runtime's numbers.
constexpr int kInsufficientDriver = 35;
constexpr int kNoDevice = 100;
constexpr int kCuda12 = 12000;

int version() { return std::stoi(std::getenv("MOCK_DRIVER_VERSION")); }

}  // namespace

extern "C" [[gnu::visibility("default")]] int cudaDriverGetVersion(int* result) {
  *result = version();
  return 0;
}

extern "C" [[gnu::visibility("default")]] int cudaGetDeviceCount(int* /*count*/) {
  return version() < kCuda12 ? kInsufficientDriver : kNoDevice;
}
