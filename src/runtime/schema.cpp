#include <gradine/schema.h>

#include <map>
#include <set>
#include <sstream>

#include "runtime/signature.h"

namespace gradine {
namespace {

Schema public_part(const Operator& op) {
  return {.name = op.name,
          .backward_of = op.backward_of,
          .doc = op.doc,
          .results = op.results,
          .inputs = op.inputs,
          .outputs = op.outputs,
          .options = {op.options.begin(), op.options.end()},
          .gradient = op.gradient,
          .variadic = op.variadic,
          .elementwise = op.traits.elementwise};
}

/// Reads "NAME=VALUE" into `options`, and returns the option that it names.
const Option& parse_option(const Operator& op, std::string_view word, std::any& options) {
  const std::size_t sign = word.find('=');
  require(sign != std::string_view::npos, "expected NAME=VALUE");
  require(!op.options.empty(), "it has no options");
  const auto option = std::ranges::find(op.options, word.substr(0, sign), &Option::name);
  if (option == op.options.end()) {
    std::vector<std::string_view> names(op.options.size());
    std::ranges::transform(op.options, names.begin(), &Option::name);
    fail("'{}' is none of {}", word.substr(0, sign), join(names, ", "));
  }
  option->parse(word.substr(sign + 1), options);
  return *option;
}

}  // namespace

const Schema& schema_of(std::string_view op) {
  // Never destroyed, like the operators.
  static const auto* const schemas = [] {
    auto* const all = new std::map<std::string_view, Schema>;
    for (const Operator* const one : all_operators()) all->emplace(one->name, public_part(*one));
    return all;
  }();
  const auto found = schemas->find(op);
  require(found != schemas->end(), "there is no operator '{}'; `gradine info` lists them", op);
  return found->second;
}

std::any parse_options(std::string_view op, std::string_view words) {
  const Operator& record = find_operator(op);
  std::any options = record.default_options();
  std::set<std::string_view> seen;
  std::istringstream stream{std::string(words)};
  for (std::string word; stream >> word;) {
    try {
      const std::string_view name = parse_option(record, word, options).name;
      require(seen.insert(name).second, "{} is given twice", name);
    } catch (const InvalidArgument& error) {
      fail("{}: in '{}': {}", op, word, error.what());
    }
  }
  return options;
}

std::vector<Spec> infer_outputs(const Problem& problem, const Context& context) {
  return resolve(problem, context.precision).outputs;
}

}  // namespace gradine
