#include "progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "output.h"
#include "platform/console.h"

namespace gradine::cli {
namespace {

using tasks::as_size;

constexpr const char* kClearLine = "\r\x1b[K";
constexpr double kSecondsAFrame = 0.1;
constexpr double kSecondsALine = 5;
/// The loss that is shown is an average over about this many steps.
constexpr std::int64_t kSmoothing = 20;

std::string as_clock(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// One short of the terminal's width, so that the line never wraps.
std::int64_t usable_columns() {
  const int columns = platform::terminal_columns();
  return columns > 0 ? columns - 1 : 79;
}

std::string as_bar(const std::string& left, double done, const std::string& right) {
  const std::int64_t columns = usable_columns();
  const std::int64_t width =
      std::clamp<std::int64_t>(columns - std::ssize(left + right) - 4, 0, 40);
  const std::string filled(static_cast<std::size_t>(done * static_cast<double>(width)), '#');
  return fmt::format("{} [{:-<{}}] {}", left, filled, width, right).substr(0, columns);
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(platform::is_terminal()) {}

void ProgressBar::update(const tasks::Step& step) {
  const auto& [progress, batch, step_seconds] = step;
  smooth_loss_ += (progress.loss - smooth_loss_) / std::min(++updates_, kSmoothing);
  const bool due = progress.seconds - shown_at_ >= (on_terminal_ ? kSecondsAFrame : kSecondsALine);
  if (!due && progress.step != progress.steps) return;
  shown_at_ = progress.seconds;

  const std::string where = fmt::format("epoch {}/{}", progress.epoch, progress.epochs);
  const std::string figures =
      fmt::format("loss {:.4g}  {:.0f} images/s  {} left", smooth_loss_, batch / step_seconds,
                  as_clock(step_seconds * (progress.steps - progress.step)));
  const double done = static_cast<double>(progress.step) / progress.steps;
  const std::string line = on_terminal_ ? fmt::format("\r{}\x1b[K", as_bar(where, done, figures))
                                        : fmt::format("{}  step {}/{}  {}\n", where, progress.step,
                                                      progress.steps, figures);
  std::fputs(line.c_str(), stderr);
  showing_ = on_terminal_;
}

void ProgressBar::clear() {
  if (showing_) std::fputs(kClearLine, stderr);
  showing_ = false;
}

DownloadBar::DownloadBar(std::string model)
    : model_(std::move(model)), on_terminal_(platform::is_terminal()) {}

DownloadBar::~DownloadBar() {
  if (showing_) std::fputs(kClearLine, stderr);
}

void DownloadBar::update(const io::Download& download) {
  constexpr std::uint64_t kSmall = 1 << 20;
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> pause(on_terminal_ ? kSecondsAFrame : kSecondsALine);
  const std::uint64_t total = std::max(download.total, download.bytes);
  if (total < kSmall || (now - shown_at_ < pause && !download.is_done)) return;
  shown_at_ = now;

  const auto bytes = static_cast<double>(download.bytes);
  const std::string figures =
      fmt::format("{} of {}", as_size(bytes), as_size(static_cast<double>(total)));
  if (std::exchange(showing_, on_terminal_ && !download.is_done)) std::fputs(kClearLine, stderr);
  if (showing_) {
    std::fputs(
        as_bar(std::string(download.file), bytes / static_cast<double>(total), figures).c_str(),
        stderr);
  } else {
    print_message(fmt::format("{}: downloaded {} of {}", model_,
                              download.is_done ? "all " + as_size(bytes) : figures, download.file));
  }
}

}  // namespace gradine::cli
