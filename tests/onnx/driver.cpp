// Lets tests/python/onnx drive gradine::io: `onnx_driver ACTION...` does the actions in order.
// Tensors come and go as safetensors files. An error is printed with its type, and gives status 1.
#include <gradine/gradine.h>
#include <gradine/io/onnx.h>
#include <gradine/io/safetensors.h>
#include <gradine/operation.h>

#include <deque>
#include <iostream>
#include <set>

#include "onnx/built_models.h"

namespace gr = gradine;

namespace {

class Driver {
 public:
  explicit Driver(std::deque<std::string> words) : words_(std::move(words)) {}

  void run() {
    const std::map<std::string, std::function<void()>> actions{
        {"f64", [&] { options_.dtype = gr::DType::f64; }},
        {"read", [&] { model_ = gr::io::read_onnx(next(), options_); }},
        {"build", [&] { build(); }},
        {"write", [&] { gr::io::write_onnx(next(), *model_); }},
        {"eval", [&] { model_->set_training(false); }},
        {"classes", [&] { model_->replace_classifier(std::stoi(next())); }},
        {"freeze", [&] { model_->freeze(next()); }},
        {"note", [&] { model_->metadata["note"] = next(); }},
        {"feed", [&] { feed(); }},
        {"outputs", [&] { keep_outputs(); }},
        {"resized", [&] { keep_resized(); }},
        {"logits", [&] { keep("logits", (*model_)(inputs_.at(0))); }},
        {"gradients", [&] { keep_gradients(loss()); }},
        {"slopes", [&] { keep_slopes(); }},
        {"prefix", [&] { prefix_ = next(); }},
        {"step", [&] { gr::Optimizer::sgd(model_->parameters(), std::stod(next())).step(loss()); }},
        {"shrink", [&] { shrink_outputs(std::stod(next())); }},
        {"state", [&] { keep_state(); }},
        {"operators", [&] { print_operators(model_->outputs(inputs_)[0]); }},
        {"layers", [&] { print_layers(); }},
        {"save", [&] { gr::io::write_safetensors(next(), kept_); }},
    };
    while (!words_.empty()) actions.at(next())();
  }

 private:
  std::string next() {
    std::string word = words_.at(0);
    words_.pop_front();
    return word;
  }

  /// The tensors are named "0", "1"...
  void feed() {
    inputs_.clear();
    for (const auto& [name, tensor] : gr::io::read_safetensors(next()).tensors) {
      inputs_.emplace_back(gr::input(tensor.shape(), tensor.dtype())).bind(tensor);
    }
  }

  /// Also keeps what the layer itself gives.
  void build() {
    gr::nn::Sequential layer = test::built_model(next());
    layer.set_training(false);
    const gr::Shape shape = inputs_.at(0).shape();
    keep("built", layer(inputs_[0]));
    model_ = gr::io::to_onnx(layer, gr::Shape(std::span(shape).subspan(1)));
  }

  void keep(const std::string& name, const gr::Var& var) {
    // A copy, since a later step changes a parameter's own storage.
    kept_.tensors[prefix_ + name] = gr::constant(var.storage()).storage();
  }

  void keep_outputs() {
    const std::vector<gr::Var> outputs = model_->outputs(inputs_);
    for (std::size_t i = 0; i < outputs.size(); ++i) keep(std::to_string(i), outputs[i]);
  }

  /// The outputs of an expression that was built for a batch of another size.
  void keep_resized() {
    gr::Shape shape = inputs_.at(0).shape();
    shape[0] = std::stoi(next());
    const gr::Var x = gr::input(shape, inputs_[0].dtype());
    const std::vector<gr::Var> outputs = model_->outputs({x});
    x.bind(inputs_[0].storage());
    for (std::size_t i = 0; i < outputs.size(); ++i) keep(std::to_string(i), outputs[i]);
  }

  void keep_state() {
    for (const auto& [name, var] : model_->state()) keep(name, var);
  }

  gr::Var loss() const { return gr::cross_entropy((*model_)(inputs_.at(0)), inputs_.at(1)); }

  void keep_gradients(const gr::Var& y) {
    std::vector<gr::Var> outputs = gr::grad(y, model_->parameters());
    outputs.push_back(y);
    const gr::Program program(outputs);
    program.run();
    // The state starts with the parameters.
    const std::vector<gr::nn::NamedVar> state = model_->state();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      keep(i + 1 < outputs.size() ? state[i].name : "loss", gr::constant(program.output(i)));
    }
  }

  /// The gradients of a sum over the examples, for a network that is no classifier.
  void keep_slopes() {
    const gr::Var y = model_->outputs(inputs_)[0];
    keep_gradients(gr::sum(y * y));
  }

  /// A step of gradient descent on the mean squares of all outputs.
  void shrink_outputs(double rate) const {
    gr::Var total;
    for (const gr::Var& y : model_->outputs(inputs_))
      total = total ? total + mean(y * y) : mean(y * y);
    gr::Optimizer::sgd(model_->parameters(), rate).step(total);
  }

  void print_operators(const gr::Var& var) {
    const gr::Operation operation = gr::operation_of(var);
    if (operation.operands.empty() || !printed_.insert(operation.id).second) return;
    for (const gr::Var& operand : operation.operands) {
      if (operand) print_operators(operand);
    }
    std::cout << operation.op << '\n';
  }

  void print_layers() const {
    for (const gr::io::OnnxLayer& layer : model_->layers()) {
      if (!layer.parameters.empty()) std::cout << layer.name << '\n';
    }
  }

  std::deque<std::string> words_;
  gr::io::OnnxOptions options_;
  std::optional<gr::io::OnnxModel> model_;
  std::vector<gr::Var> inputs_;
  /// It goes before the names of what is kept.
  std::string prefix_;
  gr::io::Archive kept_;
  std::set<const void*> printed_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    Driver({argv + 1, argv + argc}).run();
    return 0;
  } catch (const gr::Unsupported& error) {
    std::cerr << "Unsupported: " << error.what() << '\n';
  } catch (const gr::FileError& error) {
    std::cerr << "FileError: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "Error: " << error.what() << '\n';
  }
  return 1;
}
