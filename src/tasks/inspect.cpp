// The command that describes a network.
#include <fmt/ranges.h>
#include <gradine/io/text.h>
#include <gradine/operation.h>
#include <gradine/ops/reduce.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tasks/budget.h"
#include "tasks/flag_values.h"
#include "tasks/rows.h"
#include "tasks/summary.h"

namespace gradine::tasks {
namespace {

using Times = std::vector<double>;
using Rows = std::vector<Row>;

/// Two for each multiply-add of a direct convolution or product, and none for anything else.
double flops_of(const Operation& operation, const Var& result) {
  const auto per_channel = [](const Var& weights, const Var& data) {
    return 2.0 * weights.spec().count() * data.spec().count() / data.shape()[1];
  };
  if (result.spec().count() == 0) return 0;
  const std::vector<Var>& operands = operation.operands;
  if (operation.op == "conv") return per_channel(operands[1], result);
  if (operation.op == "deform_conv2d") return per_channel(operands[3], result);
  if (operation.op == "conv_transpose") return per_channel(operands[1], operands[0]);
  if (operation.op != "matmul" && operation.op != "linear") return 0;
  return 2.0 * result.spec().count() * operands[0].shape().back();
}

/// An operation's id, or for a matrix product, those of its two operands.
using Identity = std::pair<const void*, const void*>;

/// A MatMul and the Add after it are two layers, whose second holds the product again, with a bias.
/// So a product is identified by its operands, whether or not the weights are transposed.
Identity identity_of(const Operation& operation) {
  if (operation.op != "matmul" && operation.op != "linear") return {operation.id, nullptr};
  Operation weights = operation_of(operation.operands[1]);
  while (weights.op == "permute") weights = operation_of(weights.operands[0]);
  return {operation_of(operation.operands[0]).id, weights.id};
}

/// The FLOPs of the operations behind `output` that are not yet in `counted`. Adds them to it.
double new_flops(const Var& output, std::set<Identity>& counted) {
  double flops = 0;
  for (std::vector<Var> open{output}; !open.empty();) {
    const Var var = open.back();
    open.pop_back();
    const Operation operation = var ? operation_of(var) : Operation();
    if (!var || !counted.insert(identity_of(operation)).second) continue;
    flops += flops_of(operation, var);
    open.insert(open.end(), operation.operands.begin(), operation.operands.end());
  }
  return flops;
}

/// The least of each time over several calls of `measure`, which follow one that warms up.
Times best_of_runs(const std::function<Times()>& measure) {
  constexpr int kRuns = 5;
  measure();
  Times best = measure();
  for (int run = 1; run < kRuns; ++run) {
    std::ranges::transform(best, measure(), best.begin(), std::ranges::min);
  }
  return best;
}

void write_noise(const Var& x) {
  for (double phase = 0; float& value : x.write<float>()) value = std::sin(phase += 1);
}

/// Each layer is computed on its own, when its inputs are known. The observer fills `kernel_times`.
Times time_layers(const std::vector<io::OnnxLayer>& layers, const Var& x, Times& kernel_times) {
  return best_of_runs([&] {
    write_noise(x);
    Times times;
    for (const io::OnnxLayer& layer : layers) {
      kernel_times.clear();
      layer.output.storage();
      times.push_back(std::accumulate(kernel_times.begin(), kernel_times.end(), 0.0));
    }
    return times;
  });
}

struct Totals {
  std::int64_t parameters = 0;
  double flops = 0;
};

/// `times` is empty without --profile.
Totals add_layers(Rows& rows, const std::vector<io::OnnxLayer>& layers, const Times& times) {
  rows.push_back({fmt::format("{:20} {:20} {:>11} {:>10}{}  layer", "operator", "output",
                              "parameters", "MFLOP", times.empty() ? "" : "  ms alone")});
  Totals totals;
  std::set<Identity> operations;
  std::set<std::string> names;
  for (std::size_t i = 0; const io::OnnxLayer& layer : layers) {
    std::int64_t parameters = 0;
    for (const auto& [name, var] : layer.parameters) {
      parameters += var.spec().count();
      if (names.insert(name).second) totals.parameters += var.spec().count();
    }
    const double flops = new_flops(layer.output, operations);
    totals.flops += flops;
    const Shape shape = layer.output.shape();
    std::string line = fmt::format("{:20} {:20} {:11} {:10.1f}", io::printable(layer.op),
                                   fmt::to_string(fmt::join(shape, "x")), parameters, flops / 1e6);
    JsonObject members{{"layer", io::as_utf8(layer.name)},
                       {"operator", layer.op},
                       {"shape", std::vector(shape.begin(), shape.end())},
                       {"parameters", parameters},
                       {"flops", flops}};
    if (!times.empty()) {
      line += fmt::format("{:10.3f}", 1e3 * times[i]);
      members["seconds"] = times[i++];
    }
    rows.push_back(make_row(line + "  " + io::printable(layer.name), members));
  }
  return totals;
}

/// Returns the time of all.
double add_kernels(Rows& rows, const Program& program, Times& kernel_times) {
  const Times times = best_of_runs([&] {
    kernel_times.clear();
    program.run();
    return kernel_times;
  });
  rows.push_back(
      {fmt::format("\n{:>9} {:>8}  {:20} kernel, as compiled", "ms", "GFLOP/s", "implementation")});
  for (std::size_t i = 0; const Program::Kernel& kernel : program.kernels()) {
    const double seconds = times.at(i++);
    rows.push_back(make_row(
        fmt::format("{:9.3f} {:>8}  {:20} {}", 1e3 * seconds,
                    kernel.flops > 0 ? fmt::format("{:.1f}", kernel.flops / seconds / 1e9) : "",
                    kernel.implementation, kernel.problem),
        {{"problem", kernel.problem},
         {"implementation", kernel.implementation},
         {"flops", kernel.flops},
         {"seconds", seconds}}));
  }
  return std::accumulate(times.begin(), times.end(), 0.0);
}

/// The arena of a step. Nothing for a network that cannot train on this input, as one with batch
/// norm over a single value cannot.
std::optional<std::int64_t> training_bytes(io::OnnxModel& model, const Shape& batch) {
  model.set_training(true);
  try {
    return Program(grad(sum(model(input(batch))), model.parameters())).planned_bytes();
  } catch (const Error&) {
    return {};
  }
}

void describe(Rows& rows, const InspectFlags& flags, Network& network, Times& kernel_times) {
  io::OnnxModel& model = network.model;
  const Shape batch = network.account.input(flags.batch);
  const std::optional<std::int64_t> training = training_bytes(model, batch);
  model.set_training(false);
  // Layers keep the layout that they are given, and a program computes channels-last.
  const Var x = input(batch, DType::f32,
                      batch.size() == 4 && network.account.layout.value == io::InputLayout::nchw
                          ? Layout("nhwc")
                          : Layout());
  const std::vector<io::OnnxLayer> layers = model.layers(x);
  const Program program(network.purpose.task == Task::detect ? model.outputs({x})
                                                             : std::vector{model(x)});
  const auto arena = static_cast<std::int64_t>(program.planned_bytes());
  if (flags.profile) {
    double bytes = arena + bytes_of(model);
    for (const io::OnnxLayer& layer : layers) bytes += bytes_of({layer.output});
    require_memory(bytes, fmt::format("--profile of {} at --batch {}", flags.model, flags.batch));
  }

  const Totals totals =
      add_layers(rows, layers, flags.profile ? time_layers(layers, x, kernel_times) : Times());
  std::string text = fmt::format(
      "\nbatch {}: {} layers, {} parameters, {:.3f} GFLOP\nmemory: {} of weights, {} planned for "
      "inference",
      fmt::join(batch, "x"), layers.size(), totals.parameters, totals.flops / 1e9,
      as_size(bytes_of(model)), as_size(arena));
  JsonObject members{{"input", std::vector(batch.begin(), batch.end())},
                     {"layers", std::ssize(layers)},
                     {"parameters", totals.parameters},
                     {"flops", totals.flops},
                     {"weight_bytes", static_cast<std::int64_t>(bytes_of(model))},
                     {"planned_bytes", arena}};
  if (training) {
    text += fmt::format(", {} for a training step", as_size(*training));
    members["planned_training_bytes"] = *training;
  }
  const io::ModelAccount& account = network.account;
  for (const std::string& line :
       describe_account(network, account.takes_pictures() ? Source::pictures : Source::synthetic)) {
    text += "\n" + io::printable(line);
  }
  if (account.classes.origin == io::Origin::metadata) {
    text +=
        "\n" + io::printable(fmt::format("classes: {}", fmt::join(account.classes.value, ", ")));
    members["classes"] = account.classes.value;
  }
  if (flags.profile) {
    const double seconds = add_kernels(rows, program, kernel_times);
    text += fmt::format("\ntime: {:.3f} ms for inference", 1e3 * seconds);
    members["seconds"] = seconds;
  }
  rows.push_back(make_row(text, members));
}

}  // namespace

std::vector<Row> inspect(const InspectFlags& flags, const Listener& listener) {
  check_values(flags);
  Times kernel_times;
  Context context = flags.context;
  context.observer = [&](const Event& event) {
    if (event.kind == Event::Kind::run) kernel_times.push_back(event.seconds);
  };
  const Scope scope(context);
  Network network(flags.model, open_model(flags.model, {.size = flags.input.size}, listener));
  network.read_account(flags.input);
  Rows rows;
  about(flags.model, [&] { describe(rows, flags, network, kernel_times); });
  return rows;
}

}  // namespace gradine::tasks
