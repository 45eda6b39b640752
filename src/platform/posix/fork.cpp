#include "platform/fork.h"

#include <pthread.h>

namespace gradine::platform {

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace gradine::platform
