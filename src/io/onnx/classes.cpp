// One rule for which of a model's outputs is which class.
#include <gradine/io/heads.h>

#include <charconv>

#include "io/onnx/foreign_metadata.h"
#include "io/onnx/head.h"
#include "io/text.h"

namespace gradine::io {
namespace onnx {
namespace {

/// The numbers that the names spell, if all spell different ones below `count`.
std::optional<Integers> as_numbers(const std::vector<std::string>& names, Index count) {
  Integers numbers;
  std::vector<bool> seen(count);
  for (const std::string& name : names) {
    Index number = -1;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data(), end, number).ptr != end || number < 0 || number >= count ||
        seen[number]) {
      return {};
    }
    seen[numbers.emplace_back(number)] = true;
  }
  return numbers;
}

/// Gives each name that has no match yet the one free class that is spelled alike, if there is one.
void match_alike(const std::vector<std::string>& classes, const std::vector<std::string>& names,
                 std::string (*spelling)(std::string_view), Integers& matches) {
  std::vector<bool> taken(classes.size());
  for (const Index match : matches) {
    if (match >= 0) taken[match] = true;
  }
  std::unordered_map<std::string, Integers> free;
  for (Index i = 0; i < std::ssize(classes); ++i) {
    if (!taken[i]) free[spelling(classes[i])].push_back(i);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto found = matches[i] < 0 ? free.find(spelling(names[i])) : free.end();
    if (found == free.end() || found->second.size() != 1) continue;
    matches[i] = found->second[0];
    free.erase(found);
  }
}

/// A known class keeps its number if it can. The others take the free ones, in their order.
Integers new_numbers(const std::vector<std::string>& names, const Integers& known) {
  const Index count = std::ssize(names);
  const bool are_all_new = std::ranges::count(known, -1) == count;
  if (const auto numbers = as_numbers(names, count); numbers && are_all_new) return *numbers;
  std::vector<bool> taken(count);
  Integers numbers = known;
  for (Index& number : numbers) {
    if (number >= count) number = -1;
    if (number >= 0) taken[number] = true;
  }
  for (Index next = 0; Index & number : numbers) {
    while (number < 0 && taken[next]) ++next;
    if (number < 0) number = next++;
  }
  return numbers;
}

}  // namespace
}  // namespace onnx

std::vector<std::int64_t> match_classes(const ModelAccount& account,
                                        const std::vector<std::string>& names) {
  const std::vector<std::string>& classes = account.classes.value;
  onnx::Integers matches(names.size(), -1);
  if (account.classes.origin == Origin::assumed) {
    if (const auto numbers = onnx::as_numbers(names, std::ssize(classes))) return *numbers;
    return names.size() == classes.size() ? onnx::counting(std::ssize(names)) : matches;
  }
  for (const auto spelling : {normalized, case_folded}) {
    onnx::match_alike(classes, names, spelling, matches);
  }
  return matches;
}

std::vector<std::int64_t> fit_to_classes(OnnxModel& model, ModelAccount& account,
                                         const std::vector<std::string>& names,
                                         const std::vector<std::int64_t>& known,
                                         std::uint64_t seed) {
  using namespace onnx;
  const Network& network = Access::network_of(model);
  return within(network.source, [&] {
    const Index old_count = std::ssize(account.classes.value);
    const Index count = std::ssize(names);
    expect(count >= 2 && count <= kMaxClasses, "it cannot have {} classes, expected 2 to {}", count,
           kMaxClasses);
    Integers sorted = known;
    std::erase(sorted, -1);
    std::ranges::sort(sorted);
    expect(std::ssize(known) == count && std::ranges::adjacent_find(sorted) == sorted.end() &&
               (sorted.empty() || (sorted[0] >= 0 && sorted.back() < old_count)),
           "each of the {} names must have -1 or a number of its own below {}", count, old_count);

    Integers numbers = new_numbers(names, known);
    Integers rows(count);
    std::vector<std::string> ordered(count);
    for (Index i = 0; i < count; ++i) {
      rows[numbers[i]] = known[i];
      ordered[numbers[i]] = names[i];
    }
    if (count != old_count || rows != counting(count)) {
      const std::optional<Head> head =
          account.head.value.empty() ? std::nullopt : find_head(network);
      if (head && account.output.product() == 1) {
        // The single output is the row of the second class, and stays single for two.
        for (Index& row : rows) row = row == 1 ? 0 : -1;
        if (count == 2) rows = {rows[1]};
      }
      Access::replace_network(model,
                              with_head(network, head, rows, inputs_for(network, account), seed));
    }
    account.classes = {std::move(ordered), Origin::caller};
    read_output(network, account);
    return numbers;
  });
}

std::optional<LastLayer> last_layer(const OnnxModel& model) {
  const std::optional<onnx::Head> head = onnx::find_head(onnx::Access::network_of(model));
  if (!head || head->is_activated) return {};
  LastLayer layer{head->classes, {}};
  for (const auto& [name, var] : model.state()) {
    if (head->feeding.contains(name)) layer.weights.push_back(name);
  }
  return layer;
}

void replace_rows(OnnxModel& model, const ModelAccount& account,
                  const std::vector<std::int64_t>& rows, std::uint64_t seed) {
  using namespace onnx;
  const Network& network = Access::network_of(model);
  Access::replace_network(
      model, within(network.source, [&] {
        const std::optional<Head> head = find_head(network);
        expect<Unsupported>(head.has_value(), "no Gemm, MatMul or Conv gives its first output");
        const auto is_row = [&](Index row) { return row >= -1 && row < head->classes; };
        expect(
            !rows.empty() && std::ssize(rows) <= kMaxClasses && std::ranges::all_of(rows, is_row),
            "there must be 1 to {} rows, each from -1 to {}", kMaxClasses, head->classes - 1);
        std::optional<Network> changed =
            with_rows(network, *head, rows, inputs_for(network, account), seed);
        expect<Unsupported>(changed.has_value(),
                            "its last layer cannot have {} rows in place of {}", rows.size(),
                            head->classes);
        return std::move(*changed);
      }));
}

std::vector<std::string> class_names(const OnnxModel& model, std::int64_t count) {
  const std::optional<ImageTask> task = stored_task(model.metadata);
  return task && std::ssize(task->classes) == count ? task->classes
                                                    : onnx::foreign_classes(model.metadata, count);
}

}  // namespace gradine::io
