// The commands that look at kernels: check, bench and info.
#include <fmt/ranges.h>
#include <gradine/bench.h>
#include <gradine/cuda.h>
#include <gradine/error.h>
#include <gradine/info.h>
#include <gradine/names.h>
#include <gradine/opencl.h>

#include "bench_layers.h"
#include "commands.h"
#include "output.h"

namespace gradine::cli {
namespace {

using check::Case;

/// All are read before any is run. A problem's own precision goes before --precision.
std::vector<Case> parse(const Common& common, const std::vector<std::string>& problems) {
  std::vector<Case> cases;
  try {
    for (const std::string& problem : problems) {
      Case& what = cases.emplace_back(problem);
      if (problem.find("precision=") == std::string::npos)
        what.precision = common.context.precision;
      what.to_string();
    }
  } catch (const InvalidArgument& error) {
    throw tasks::UsageError(error.what());
  }
  return cases;
}

/// The implementation that the case names, or else all that take it.
std::vector<check::Report> check_case(const Case& what, const Context& context) {
  if (!what.implementation.empty()) return {check::compare(what, context)};
  std::vector<check::Report> reports = check::compare_all(what, context);
  if (check::has_gradient(what)) {
    const Scope scope(context);
    reports.push_back(check::gradients(what));
  }
  return reports;
}

void print(const Common& common, const check::Report& report) {
  print_result(
      common,
      fmt::format("{:4}  {:16} {:8.1e}  {}{}{}", report ? "ok" : "FAIL", report.implementation,
                  report.error, report.problem, report ? "" : "\n      ", report.failure),
      {{"problem", report.problem},
       {"implementation", report.implementation},
       {"ok", static_cast<bool>(report)},
       {"error", report.error},
       {"bound", report.bound},
       {"bias", report.bias},
       {"failure", report.failure}});
}

/// The limit is measured right after the kernel, since a machine's speed drifts.
void bench_case(const Common& common, const Case& what) {
  const check::Timing timing = check::time(what, common.context);
  const bool computes = timing.flops > 0;
  const double speed = (computes ? timing.flops : timing.bytes) / timing.seconds;
  Context context = common.context;
  // The problem itself may name the precision and the device.
  context.precision = check::Case(timing.problem).precision;
  for (const Device each : all_devices()) {
    const std::string tag = fmt::format(":{}", to_string(each));
    if (timing.problem.find(tag) != std::string::npos) context.device = each;
  }
  const double limit =
      computes ? check::peak_flops(context) : check::copy_bandwidth(timing.bytes, context);
  print_result(common,
               fmt::format("{:9.3f} {:7.1f} {:7} {:4.0f}% of {:<6.1f} {:16} {}",
                           timing.seconds * 1e3, speed / 1e9, computes ? "GFLOP/s" : "GB/s",
                           100 * speed / limit, limit / 1e9, timing.implementation, timing.problem),
               {{"problem", timing.problem},
                {"implementation", timing.implementation},
                {"seconds", timing.seconds},
                {computes ? "flops_per_second" : "bytes_per_second", speed},
                {"limit", limit},
                {"share_of_limit", speed / limit}});
}

std::string gpu_or_what_is_missing() {
  try {
    return "cuda: " + cuda::describe();
  } catch (const Error& missing) {
    return missing.what();
  }
}

/// Each device by the number that chooses it, or else what is missing.
std::vector<std::string> opencl_devices() {
  try {
    std::vector<std::string> lines = opencl::devices();
    for (std::size_t i = 0; i < lines.size(); ++i)
      lines[i] = fmt::format("opencl:{}: {}", i, lines[i]);
    return lines;
  } catch (const Error& missing) {
    return {missing.what()};
  }
}

}  // namespace

int check_kernels(const Common& common, const std::vector<std::string>& problems) {
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  for (const Case& what : parse(common, problems.empty() ? check::examples() : problems)) {
    for (const check::Report& report : check_case(what, common.context)) {
      print(common, report);
      ++(report ? passed : failed);
    }
  }
  print_result(common, fmt::format("{} checks passed and {} failed", passed, failed),
               {{"passed", passed}, {"failed", failed}});
  return failed == 0 ? kDone : kFailed;
}

int bench_kernels(const Common& common, const std::vector<std::string>& problems) {
  const std::vector<Case> cases = parse(common, problems.empty() ? bench_problems() : problems);
  print_heading(common, fmt::format("{:>9} {:^15} {:15} {:16} {}", "ms", "speed", "share of limit",
                                    "implementation", "problem"));
  for (const Case& what : cases) bench_case(common, what);
  return kDone;
}

int show_info(const Common& common) {
  const Info build = info();
  const std::string gpu = gpu_or_what_is_missing();
  const std::vector<std::string> opencl = opencl_devices();
  const std::int64_t threads = common.context.threads > 0 ? common.context.threads : build.threads;
  print_result(
      common,
      fmt::format("gradine {}\ninstruction sets: {}\nthreads: {}\nmemory: {}\ndevices: {}\n{}\n{}\n"
                  "operators: {}",
                  build.version, fmt::join(build.instruction_sets, ", "), threads,
                  tasks::as_size(static_cast<double>(build.memory_bytes)),
                  fmt::join(build.devices, ", "), gpu, fmt::join(opencl, "\n"),
                  fmt::join(build.operators, ", ")),
      {{"version", build.version},
       {"instruction_sets", build.instruction_sets},
       {"threads", threads},
       {"openmp", build.openmp},
       {"memory_bytes", build.memory_bytes},
       {"devices", build.devices},
       {"gpu", gpu},
       {"opencl", opencl},
       {"operators", build.operators}});
  return kDone;
}

}  // namespace gradine::cli
