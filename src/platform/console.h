// What a program in a terminal asks of the system.
#pragma once

#include <string>
#include <vector>

namespace gradine::platform {

/// Readies the standard streams, and returns the arguments in UTF-8. From then on, a write past a
/// limit on the size of files fails as it does on a full disk.
std::vector<std::string> start_program(int argc, char** argv);

/// From now on, a write to a pipe that nothing reads fails, and does not end the program.
void survive_broken_pipes();

/// These are about standard error. The width is 0 if it is unknown.
bool is_terminal();
int terminal_columns();

/// From now on the signals that ask a program to end, a terminal's or a scheduler's, are only
/// recorded, so that training can stop between two steps. A SIGINT or SIGTERM that comes a second
/// or more after the first ends the program at once.
void defer_interrupts();

/// The first signal that came, or 0.
int pending_interrupt();

}  // namespace gradine::platform
