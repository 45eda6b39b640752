#include "platform/limits.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>

namespace gradine::platform {

double address_space_limit() {
  double bytes = INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit own{}; getrlimit(resource, &own) == 0) bytes = std::min<double>(bytes, own.rlim_cur);
  }
  return bytes;
}

double thread_stack_bytes() {
  pthread_attr_t defaults;
  std::size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return static_cast<double>(bytes);
}

}  // namespace gradine::platform
