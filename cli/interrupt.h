#pragma once

namespace gradine::cli {

/// From now on SIGINT and SIGTERM only leave word, so that training can stop between two steps.
/// One that comes a second or more after the first ends the program at once.
void defer_interrupts();

/// The first signal that came, or 0.
int pending_interrupt();

}  // namespace gradine::cli
