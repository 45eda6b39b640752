#include <gradine/c_models.h>
#include <gradine/gradine.h>
#include <gradine/io/onnx.h>

#include <utility>

#include "c/structs.h"
#include "c/tensor.h"

namespace gradine::c {
namespace {

using LossFunction = Var (*)(const Var&, const Var&);

constexpr std::array<LossFunction, 3> kLosses{
    [](const Var& y, const Var& target) { return cross_entropy(y, target); },
    [](const Var& y, const Var& target) { return binary_cross_entropy_with_logits(y, target); },
    [](const Var& y, const Var& target) { return mse_loss(y, target); }};

/// The leaves of an expression, which take copies of the caller's tensors.
class Leaves {
 public:
  /// True if the tensors needed new leaves, so that the expression must be built again.
  bool take(std::span<const Tensor> tensors, const Context& context) {
    const auto fits = [](const Var& leaf, const Tensor& tensor) {
      return leaf.spec().shape() == tensor.shape() && leaf.spec().dtype() == tensor.dtype();
    };
    const bool are_new = !std::ranges::equal(vars, tensors, fits);
    if (are_new) {
      vars.clear();
      for (const Tensor& tensor : tensors) vars.push_back(input(tensor.shape(), tensor.dtype()));
    }
    for (std::size_t i = 0; i < vars.size(); ++i) {
      ops::reorder(tensors[i], vars[i].mutable_storage(), context);
    }
    return are_new;
  }

  std::vector<Var> vars;
};

class Inference {
 public:
  const Program& program_for(io::OnnxModel& model, std::span<const Tensor> inputs,
                             const Context& context) {
    std::optional<Program> program = std::exchange(program_, {});
    if (leaves_.take(inputs, context) || !program) {
      model.set_training(false);
      outputs = model.outputs(leaves_.vars);
      program.emplace(outputs);
    }
    return program_.emplace(*program);
  }

  std::vector<Var> outputs;

 private:
  Leaves leaves_;
  std::optional<Program> program_;
};

class Training {
 public:
  double step(io::OnnxModel& model, std::span<const Tensor> batch,
              const gradine_step_options& options, const Context& context) {
    require(options.rate > 0, "options.rate is {}, expected more than 0", options.rate);
    const LossFunction function = to_enum(options.loss, kLosses, "options.loss");
    const auto name = to_enum(options.optimizer, std::array{"adamw", "sgd"}, "options.optimizer");
    if (!optimizer_ || optimizer_->name() != name) {
      optimizer_ = options.optimizer == GRADINE_SGD
                       ? Optimizer::sgd(model.parameters(), options.rate)
                       : Optimizer::adamw(model.parameters(), options.rate);
    }
    optimizer_->set_rate(options.rate);
    optimizer_->set_weight_decay(optimizer_->parameters(), options.weight_decay);

    const LossFunction built_with = std::exchange(function_, nullptr);
    if (leaves_.take(batch, context) || function != built_with) {
      model.set_training(true);
      loss_ = function(model(leaves_.vars[0]), leaves_.vars[1]);
    }
    function_ = function;
    return optimizer_->step(loss_);
  }

 private:
  Leaves leaves_;
  /// Null unless `loss_` is that function of the present leaves.
  LossFunction function_ = nullptr;
  Var loss_;
  std::optional<Optimizer> optimizer_;
};

}  // namespace
}  // namespace gradine::c

namespace c = gradine::c;

struct gradine_network {
  gradine::Context context;
  gradine::io::OnnxModel model;
  c::Inference inference{};
  c::Training training{};
};

namespace {

/// Calls `body(network)` in the network's context.
template <class Network, class Body>
gradine_status with_network(Network* network, const Body& body) {
  return c::guarded([&] {
    const gradine::Scope scope(c::pointee(network, "network").context);
    body(*network);
  });
}

template <class Change>
gradine_status change_model(gradine_network* network, const Change& change) {
  return with_network(network, [&](gradine_network& own) {
    change(own.model);
    own.inference = {};
    own.training = {};
  });
}

}  // namespace

gradine_status gradine_network_load(const char* file, const gradine_context* context,
                                    gradine_network** network) {
  return c::guarded([&] {
    c::pointee(network, "network") = nullptr;
    const gradine::Context settings = c::to_context(context);
    const gradine::Scope scope(settings);
    *network = new gradine_network{settings, gradine::io::read_onnx(&c::pointee(file, "file"))};
  });
}

gradine_status gradine_network_save(const gradine_network* network, const char* file) {
  return with_network(network, [&](const gradine_network& own) {
    gradine::io::write_onnx(&c::pointee(file, "file"), own.model);
  });
}

void gradine_network_destroy(gradine_network* network) { delete network; }

gradine_status gradine_network_run(gradine_network* network, const gradine_tensor* const* inputs,
                                   size_t input_count, gradine_tensor* const* outputs,
                                   size_t output_count) {
  return with_network(network, [&](gradine_network& own) {
    std::vector<gradine::Tensor> given;
    for (const gradine_tensor* input : c::list_of(inputs, input_count, "inputs")) {
      given.push_back(c::value_of(input, "an input"));
    }
    const gradine::Program& program = own.inference.program_for(own.model, given, own.context);
    const std::vector<gradine::Var>& all = own.inference.outputs;
    gradine::require(output_count <= all.size(), "got {} outputs, but the network has {}",
                     output_count, all.size());

    const std::span wanted = c::list_of(outputs, output_count, "outputs");
    std::vector<gradine::Tensor> results(all.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == nullptr) continue;
      const gradine::Spec spec(all[i].spec().shape(), all[i].spec().dtype(), {},
                               own.context.device);
      results[i] = wanted[i]->value ? wanted[i]->value : gradine::Tensor::empty(spec, own.context);
    }
    program.run_into(results);
    c::fill_deferred(wanted, results);
  });
}

gradine_status gradine_network_replace_classifier(gradine_network* network, int64_t classes) {
  return change_model(network,
                      [&](gradine::io::OnnxModel& model) { model.replace_classifier(classes); });
}

gradine_status gradine_network_freeze(gradine_network* network, const char* name) {
  return change_model(network, [&](gradine::io::OnnxModel& model) {
    model.freeze(&c::pointee(name, "name"));
    model.freeze_statistics(name);
  });
}

gradine_status gradine_network_step(gradine_network* network, const gradine_tensor* x,
                                    const gradine_tensor* target,
                                    const gradine_step_options* options, double* loss) {
  return with_network(network, [&](gradine_network& own) {
    const std::array batch{c::value_of(x, "x"), c::value_of(target, "target")};
    const double before =
        own.training.step(own.model, batch, c::read_struct(options, "options"), own.context);
    if (loss != nullptr) *loss = before;
  });
}
