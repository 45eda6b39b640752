#pragma once

namespace gradine::cli {

/// From now on the signals that ask a program to end, a terminal's or a scheduler's, are only
/// recorded, so that training can stop between two steps. A SIGINT or SIGTERM that comes a second
/// or more after the first ends the program at once.
void defer_interrupts();

/// The first signal that came, or 0.
int pending_interrupt();

}  // namespace gradine::cli
