// Joins what the caller, the metadata and the graph say about a model.
#include <gradine/io/account.h>

#include "io/images/picture.h"
#include "io/onnx/foreign_metadata.h"
#include "io/onnx/head.h"
#include "io/onnx/input_form.h"

namespace gradine::io {
namespace onnx {
namespace {

/// Is stored only where the graph does not tell.
constexpr const char* kLayoutKey = "gradine.layout";

Fact<InputLayout> read_layout(const OnnxModel& model, const InputOptions& options) {
  const Shape declared = model.input_shape();
  Fact<InputLayout> layout = layout_in_graph(Access::network_of(model), declared);
  if (const auto stored = model.metadata.find(kLayoutKey); stored != model.metadata.end()) {
    expect(stored->second == "nchw" || stored->second == "nhwc",
           "the metadata's {} is '{}', expected nchw or nhwc", kLayoutKey, excerpt(stored->second));
    layout = {stored->second == "nchw" ? InputLayout::nchw : InputLayout::nhwc, Origin::metadata};
  } else if (layout.origin == Origin::ambiguous && stored_task(model.metadata)) {
    layout.origin = Origin::metadata;
  }
  if (options.layout) layout = {*options.layout, Origin::caller};
  expect(layout.origin == Origin::graph ||
             declared.size() == (layout.value == InputLayout::nhw ? 2 : 3),
         "it takes examples of {}, which cannot be {}", to_string(declared),
         to_string(layout.value));
  return layout;
}

Fact<Shape> read_shape(const OnnxModel& model, InputLayout layout, const InputOptions& options,
                       const std::optional<ImageTask>& task) {
  Fact<Shape> fact{model.input_shape(), Origin::graph};
  Shape& shape = fact.value;
  if (layout == InputLayout::nhwc) shape = {shape[2], shape[0], shape[1]};
  if (layout == InputLayout::nhw) shape = {1, shape[0], shape[1]};
  if (!shape.empty() && shape[0] < 0) shape[0] = channels_in_graph(Access::network_of(model));
  const std::optional<Shape> size = foreign_size(model.metadata);
  const Shape usual = Preprocessing().shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    const bool is_stored = size && shape.size() == 3 && axis > 0;
    shape[axis] = is_stored ? (*size)[axis - 1] : usual[std::min(axis, 1)];
    fact.origin = is_stored ? Origin::metadata : Origin::assumed;
  }
  if (task) {
    expect(shape.size() == 3, "its metadata is for pictures, but it takes {}", to_string(shape));
    fact = {task->preprocessing.shape, Origin::metadata};
  }
  if (!options.size) return fact;
  expect(shape.size() == 3 && options.size->size() == 2,
         "it takes examples of {}, which cannot have the size {}", to_string(shape),
         to_string(*options.size));
  return {{shape[0], (*options.size)[0], (*options.size)[1]}, Origin::caller};
}

Fact<Scaling> read_scaling(const OnnxModel& model, const ModelAccount& account,
                           const Scaling& given, const std::optional<ImageTask>& task) {
  if (!given.mean.empty() && !given.deviation.empty()) return {given, Origin::caller};
  const Network& network = Access::network_of(model);
  Fact<Scaling> scaling;
  if (task) {
    scaling = {{task->preprocessing.mean, task->preprocessing.deviation}, Origin::metadata};
  } else if (const std::optional<Scaling> foreign = foreign_scaling(model.metadata)) {
    scaling = {*foreign, Origin::metadata};
  } else if (account.takes_pictures()) {
    scaling = scaling_in_graph(network, inputs_for(network, account));
  }
  if (given.mean.empty() && given.deviation.empty()) return scaling;
  if (!given.mean.empty()) scaling.value.mean = given.mean;
  if (!given.deviation.empty()) scaling.value.deviation = given.deviation;
  if (scaling.origin != Origin::ambiguous) scaling.origin = Origin::caller;
  return scaling;
}

Fact<std::vector<std::string>> read_classes(const OnnxModel& model, const Shape& output,
                                            const std::optional<ImageTask>& task) {
  const Index outputs = output.product();
  if (outputs == 0 || (!output.empty() && outputs != std::ranges::max(output))) return {};
  expect<Unsupported>(outputs <= kMaxClasses, "it has {} classes, expected 1 to {}", outputs,
                      kMaxClasses);
  const Index count = std::max<Index>(outputs, 2);
  if (task && !task->classes.empty()) {
    expect(std::ssize(task->classes) == count,
           "it names {} classes in its metadata, but has {} outputs", task->classes.size(),
           outputs);
    return {task->classes, Origin::metadata};
  }
  std::vector<std::string> names = foreign_classes(model.metadata, count);
  if (!names.empty()) return {std::move(names), Origin::metadata};
  for (Index i = 0; i < count; ++i) names.push_back(std::to_string(i));
  return {std::move(names), Origin::assumed};
}

/// SqueezeNet rectifies its logits, and so ends as a backbone without batch norm does.
bool is_like_squeezenet(const Network& network, const Head& head) {
  const bool is_for_imagenet = head.classes == 1000 || head.classes == 1001;
  return !head.is_normalized &&
         (is_for_imagenet || network.sites[head.products[0]].name.starts_with("classifier"));
}

Fact<std::vector<std::string>> read_head(const Network& network, const ModelAccount& account) {
  const bool gives_classes =
      account.activation != FinalActivation::none || account.classes.origin != Origin::assumed;
  const std::optional<Head> head = find_head(network);
  if (!head)
    return {{}, gives_classes || bypasses_weights(network) ? Origin::assumed : Origin::graph};
  const bool is_sure = gives_classes || !head->is_activated;
  if (account.classes.value.empty() || (!is_sure && !is_like_squeezenet(network, *head))) return {};
  std::vector<std::string> names;
  for (const int node : head->products) names.push_back(network.sites[node].name);
  return {names, is_sure ? Origin::graph : Origin::assumed};
}

}  // namespace

std::vector<Var> inputs_for(const Network& network, const ModelAccount& account) {
  std::vector<Var> inputs = example_inputs(network);
  inputs[0].resize(account.input(inputs[0].shape()[0]));
  // A mask of the pixels has the picture's size, unless it has one of its own.
  if (inputs.size() == 2 && inputs[1].shape().size() == 3 && account.takes_pictures() &&
      declared_shape(network.graph().input(1))->back() < 0) {
    inputs[1].resize({inputs[1].shape()[0], account.shape.value[1], account.shape.value[2]});
  }
  return inputs;
}

void read_output(const Network& network, ModelAccount& account) {
  const std::vector<Var> inputs = inputs_for(network, account);
  const Shape output = translate(network, inputs, false).outputs[0].shape();
  const bool has_batch = !output.empty() && output[0] == inputs[0].shape()[0];
  account.output = Shape(std::span(output).subspan(has_batch ? 1 : 0));
  account.activation = final_activation(network);
  account.head = read_head(network, account);
}

}  // namespace onnx

std::string_view to_string(InputLayout layout) {
  return std::array{"nchw", "nhwc", "nhw"}.at(static_cast<std::size_t>(layout));
}

std::string_view to_string(FinalActivation activation) {
  return std::array{"none", "softmax", "sigmoid"}.at(static_cast<std::size_t>(activation));
}

bool ModelAccount::takes_pictures() const {
  return shape.value.size() == 3 && (shape.value[0] == 1 || shape.value[0] == 3);
}

Preprocessing ModelAccount::preprocessing() const {
  onnx::expect<Unsupported>(layout.origin != Origin::ambiguous,
                            "its graph does not tell whether the channels come first or last");
  onnx::expect<Unsupported>(takes_pictures(),
                            "takes examples of {}, but pictures are [3, H, W] or [1, H, W]",
                            to_string(shape.value));
  onnx::expect<Unsupported>(scaling.origin != Origin::ambiguous,
                            "it scales its own input, but not from a range that can be told");
  return completed({shape.value, fit.value, scaling.value.mean, scaling.value.deviation});
}

Shape ModelAccount::input(std::int64_t batch) const {
  const Shape& example = shape.value;
  if (layout.value == InputLayout::nhwc) return {batch, example[1], example[2], example[0]};
  if (layout.value == InputLayout::nhw) return {batch, example[1], example[2]};
  Shape all{batch};
  for (const std::int64_t extent : example) all.push_back(extent);
  return all;
}

ModelAccount account_of(const OnnxModel& model, const InputOptions& options) {
  const onnx::Network& network = onnx::Access::network_of(model);
  model.input_shape();  // Throws, with the model's name, if it has none.
  return onnx::within(network.source, [&] {
    const std::optional<ImageTask> task = stored_task(model.metadata);
    ModelAccount account;
    account.layout = onnx::read_layout(model, options);
    account.shape = onnx::read_shape(model, account.layout.value, options, task);
    if (task) account.fit = {task->preprocessing.fit, Origin::metadata};
    if (options.fit) account.fit = {*options.fit, Origin::caller};
    account.bgr = onnx::takes_bgr(model.metadata) && account.shape.value.size() == 3;
    account.scaling = onnx::read_scaling(model, account, options.scaling, task);
    onnx::read_output(network, account);
    account.classes = onnx::read_classes(model, account.output, task);
    account.head = onnx::read_head(network, account);
    return account;
  });
}

void store_account(const ModelAccount& account, OnnxModel& model) {
  const Shape batch = account.input(1);
  const auto example = Shape(std::span(batch).subspan(1));
  const auto fits = [](std::int64_t extent, std::int64_t got) {
    return extent < 0 || extent == got;
  };
  if (!std::ranges::equal(model.input_shape(), example, fits)) model.set_input_shape(example);
  if (!account.takes_pictures() || account.classes.origin == Origin::assumed) return;
  store_task({account.classes.value, account.preprocessing()}, model.metadata);
  if (account.layout.origin == Origin::caller && account.layout.value != InputLayout::nhw) {
    model.metadata[onnx::kLayoutKey] = to_string(account.layout.value);
  }
  onnx::update_foreign(account, model.metadata);
}

}  // namespace gradine::io
