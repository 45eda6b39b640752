// Problem strings.
#include <gradine/check.h>
#include <gradine/names.h>

#include <iterator>
#include <set>
#include <sstream>

#include "runtime/signature.h"

namespace gradine::check {
namespace {

template <class T>
void set_once(std::optional<T>& slot, const T& value, std::string_view what) {
  require(!slot, "{} is given twice", what);
  slot = value;
}

/// The parts between colons, where a device keeps the number after it: "gpu:0". If there is no
/// other shape, as in "gpu:5", a number other than 0 is the shape.
std::vector<std::string> parts_of(std::string_view value) {
  const std::vector<std::string_view> words = split(value, ':');
  const auto is_shape = [](std::string_view word) {
    return word == "scalar" || word.find_first_of("0123456789") == 0;
  };
  const bool has_two_shapes = std::ranges::count_if(words, is_shape) > 1;
  std::vector<std::string> parts;
  for (const std::string_view word : words) {
    const bool is_number =
        !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
    if (is_number && (has_two_shapes || word == "0") && !parts.empty() &&
        device_named(parts.back())) {
      parts.back() += text(":{}", word);
    } else {
      parts.emplace_back(word);
    }
  }
  return parts;
}

/// "2x8x5x5:nhwc:f16". The parts come in any order, and each may be left out.
Output parse_tensor(std::string_view value) {
  Output tensor = make();
  if (value == "auto") return tensor;
  for (const std::string_view part : parts_of(value)) {
    if (part == "scalar") {
      set_once(tensor.shape, {}, "the shape");
    } else if (part.find_first_of("-0123456789") == 0) {
      require(part.find_first_not_of("-0123456789x") == std::string_view::npos,
              "'{}' is not a shape such as 2x8x5x5", part);
      Shape shape;
      for (const auto extent : split(part, 'x')) shape.push_back(parse_integer(extent));
      set_once(tensor.shape, shape, "the shape");
    } else if (const auto dtype = dtype_named(part)) {
      set_once(tensor.dtype, *dtype, "the type");
    } else if (const auto device = device_named(part)) {
      set_once(tensor.device, *device, "the device");
    } else if (part.starts_with('@')) {
      set_once(tensor.layout, Layout::strided(Spelling<Dims>::parse(part.substr(1))), "the layout");
    } else {
      set_once(tensor.layout, Layout(part), "the layout");
    }
  }
  // With a shape, a tensor is given in full, as `to_string` prints it.
  if (!tensor.shape) return tensor;
  return Spec(*tensor.shape, tensor.dtype.value_or(DType::f32), tensor.layout.value_or(Layout()),
              tensor.device.value_or(Device::cpu));
}

template <class Named>
std::optional<std::size_t> position_of(const std::vector<Named>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Named::name);
  if (found == items.end()) return {};
  return found - items.begin();
}

class Parser {
 public:
  Parser(const Operator& op, Case& result) : op_(op), case_(result) {
    case_.problem.op = op.name;
    case_.problem.inputs.resize(op.inputs.size());
    case_.problem.outputs.resize(op.outputs.size());
    case_.problem.options = op.default_options();
  }

  void read(std::string_view word) {
    const std::size_t sign = word.find_first_of("=~");
    require(sign != std::string_view::npos, "expected NAME=VALUE or INPUT~GENERATOR");
    const std::string_view key = word.substr(0, sign);
    const std::string_view value = word.substr(sign + 1);
    if (word[sign] == '~') return read_generator(key, value);

    const bool adds = key.ends_with('+');
    const std::string_view name = key.substr(0, key.size() - (adds ? 1 : 0));
    const bool repeats = op_.variadic && name == op_.inputs.back().name;
    require(seen_.insert(name).second || repeats, "{} is given twice", name);
    if (const auto output = position_of(op_.outputs, name)) {
      case_.problem.outputs[*output] = parse_tensor(value);
      case_.problem.outputs[*output].accumulate = adds;
    } else if (const auto input = position_of(op_.inputs, key)) {
      read_input(*input, value);
    } else if (const auto option = position_of(op_.options, key)) {
      op_.options[*option].parse(value, case_.problem.options);
    } else {
      read_setting(key, value);
    }
  }

 private:
  void read_input(std::size_t position, std::string_view value) {
    const Output given = parse_tensor(value);
    if (!given.shape) fail("an input needs a shape, such as 2x8x5x5");
    std::vector<Spec>& inputs = case_.problem.inputs;
    (inputs[position] ? inputs.emplace_back() : inputs[position]) =
        Spec(*given.shape, given.dtype.value_or(DType::f32), given.layout.value_or(Layout()),
             given.device.value_or(Device::cpu));
  }

  /// With no name, the generator is for every input that holds numbers of any sign.
  void read_generator(std::string_view input, std::string_view value) {
    require(input.empty() || position_of(op_.inputs, input), "there is no input '{}'", input);
    for (const Port& port : op_.inputs) {
      const bool unconstrained = port.data == "normal" && port.holds != Port::Holds::integers;
      if (input.empty() ? unconstrained : port.name == input) {
        case_.generators[std::string(port.name)] = Generator::parse(value);
      }
    }
  }

  void read_setting(std::string_view key, std::string_view value) {
    if (key == "precision") {
      const std::optional<Precision> precision = precision_named(value);
      if (!precision) fail("'{}' is none of {}", value, join(kNames<Precision>, ", "));
      case_.precision = *precision;
    } else if (key == "impl") {
      case_.implementation = value;
    } else if (key == "draw") {
      case_.seed = Spelling<std::uint64_t>::parse(value);
    } else if (key == "exact") {
      case_.exact = Spelling<bool>::parse(value);
    } else if (key == "local") {
      case_.local = Spelling<bool>::parse(value);
    } else {
      std::vector<std::string_view> names;
      names.reserve(op_.inputs.size() + op_.outputs.size() + op_.options.size());
      for (const Port& port : op_.inputs) names.push_back(port.name);
      for (const Port& port : op_.outputs) names.push_back(port.name);
      for (const Option& option : op_.options) names.push_back(option.name);
      fail("'{}' is none of {}, precision, impl, draw, exact, local", key, join(names, ", "));
    }
  }

  const Operator& op_;
  Case& case_;
  std::set<std::string_view> seen_;
};

}  // namespace

Case::Case(std::string_view string) {
  std::istringstream stream{std::string(string)};
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  require(!words.empty(), "the problem is empty; expected one such as 'relu x=2x8x5x5'");
  Parser parser(find_operator(words.front()), *this);
  for (const std::string_view word : std::span(words).subspan(1)) {
    try {
      parser.read(word);
    } catch (const InvalidArgument& error) {
      fail("{}: in '{}': {}", words.front(), word, error.what());
    }
  }
}

std::string Case::to_string() const {
  std::string result = gradine::to_string(resolve(problem, precision));
  for (const auto& [input, generator] : generators) result += text(" {}~{}", input, generator.name);
  if (!implementation.empty()) result += text(" impl={}", implementation);
  if (seed != 0) result += text(" draw={}", seed);
  if (exact) result += " exact=true";
  if (local) result += " local=true";
  return result;
}

std::vector<std::string> examples() {
  std::vector<std::string> problems;
  for (const Operator* const op : all_operators()) {
    for (const std::string& example : op->examples) {
      problems.push_back(text("{} {}", op->name, example));
    }
  }
  return problems;
}

}  // namespace gradine::check
