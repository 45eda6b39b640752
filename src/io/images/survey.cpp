#include "io/images/survey.h"

#include <gradine/info.h>

#include <atomic>
#include <future>

namespace gradine::io {

void check_share(const FolderOptions& options) {
  if (options.validation_share >= 0 && options.validation_share < 1) return;
  throw InvalidArgument(fmt::format("the validation share is {}, expected from 0 to below 1",
                                    options.validation_share));
}

std::vector<std::string> try_each(std::size_t count, const FolderOptions& options,
                                  const std::function<void(std::size_t)>& work) {
  std::vector<std::string> faults(count);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  const std::thread::id caller = std::this_thread::get_id();
  const auto job = [&](int /*number*/) {
    for (std::size_t i = next++; i < count && !has_failed; i = next++) {
      try {
        if (options.on_picture && std::this_thread::get_id() == caller) options.on_picture();
        work(i);
      } catch (const FileError& error) {
        faults[i] = error.what();
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
    }
  };
  const Context& context = options.context;
  const int threads = context.threads > 0 ? context.threads : info().threads;
  if (context.parallel_for) {
    context.parallel_for(threads, job);
  } else {
    // Where no thread can be had, a job is deferred, and then finds nothing left to do.
    std::vector<std::future<void>> others(threads - 1);
    for (std::future<void>& other : others) other = std::async(job, 0);
    job(0);
  }
  if (failure) std::rethrow_exception(failure);
  return faults;
}

}  // namespace gradine::io
