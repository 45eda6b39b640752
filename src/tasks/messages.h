// Telling the listener, and naming the file that an error is about.
#pragma once

#include <fmt/format.h>
#include <gradine/io/text.h>
#include <gradine/tasks.h>

#include <utility>

namespace gradine::tasks {

template <class... Args>
void say(const Listener& listener, fmt::format_string<Args...> pattern, Args&&... args) {
  listener.message(io::printable(fmt::format(pattern, std::forward<Args>(args)...)));
}

inline void stop_if_interrupted(const Listener& listener) {
  if (const int signal = listener.interrupt(); signal != 0)
    throw Interrupted("interrupted", signal);
}

/// Calls `work`, and puts the file's name before what it says of a bad argument, or of memory.
template <class Work>
auto about(const std::string& file, const Work& work) {
  const auto named = [&](const std::string& message) {
    const std::string name = io::printable(file) + ": ";
    return message.starts_with(name) ? message : name + message;
  };
  try {
    return work();
  } catch (const UsageError&) {
    throw;
  } catch (const InvalidArgument& error) {
    throw FileError(named(error.what()));
  } catch (const Unsupported& error) {
    throw Unsupported(named(error.what()));
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(named(error.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(named("out of memory"));
  }
}

}  // namespace gradine::tasks
