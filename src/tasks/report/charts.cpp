#include "tasks/report/charts.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace gradine::tasks {
namespace {

/// An axis from 0 to a round number, and where it lies in the drawing.
struct Axis {
  Axis(double most, double from, double to, double least_step) : begin(from), end(to) {
    const double rough = std::max(most / 5, least_step);
    const double unit = std::pow(10, std::floor(std::log10(rough)));
    step = unit * (rough <= unit ? 1 : rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
    ticks = std::max(static_cast<int>(std::ceil(most / step - 1e-9)), 1);
  }
  double place(double value) const {
    return std::lerp(begin, end, std::min(value / (ticks * step), 1.0));
  }

  double begin;
  double end;
  double step = 0;
  int ticks = 0;
};

/// Cut short at the start of a letter.
std::string shortened(const std::string& name) {
  std::size_t size = 20;
  if (name.size() <= size) return name;
  while (size > 0 && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size) + "…";
}

}  // namespace

void add_chart(const Element& parent, const Chart& chart) {
  double right = 0;
  double top = chart.shows_shares ? 1 : 0;
  for (const Curve& curve : chart.curves) {
    for (const auto& [x, y] : curve.points) {
      right = std::max(right, x);
      if (!chart.shows_shares) top = std::max(top, y);
    }
  }
  const Axis x(right, 48, 448, right > 1 || chart.mark ? 1 : 0.1);
  const Axis y(top, 250, 10, 1e-6);
  const Element figure = parent.add("figure", {{"class", "chart"}});
  figure.add("figcaption").text(chart.title);
  const Element svg =
      figure.add("svg", {{"viewBox", "0 0 460 292"}, {"role", "img"}, {"aria-label", chart.title}});
  const auto add_line = [&](const char* kind, double x1, double y1, double x2, double y2) {
    svg.add("line", {{"class", kind}, {"x1", x1}, {"y1", y1}, {"x2", x2}, {"y2", y2}});
  };
  const auto add_label = [&](double left, double down, const char* anchor,
                             const std::string& words) {
    svg.add("text", {{"x", left}, {"y", down}, {"text-anchor", anchor}}).text(words);
  };
  for (int tick = 0; tick <= y.ticks; ++tick) {
    add_line("grid", x.begin, y.place(tick * y.step), x.end, y.place(tick * y.step));
    add_label(x.begin - 6, y.place(tick * y.step) + 4, "end", fmt::format("{:.3g}", tick * y.step));
  }
  for (int tick = 0; tick <= x.ticks; ++tick)
    add_label(x.place(tick * x.step), y.begin + 16, "middle", fmt::format("{:g}", tick * x.step));
  add_label((x.begin + x.end) / 2, y.begin + 36, "middle", chart.across);
  if (chart.mark) add_line("mark", x.place(*chart.mark), y.begin, x.place(*chart.mark), y.end);
  for (const auto& [name, colour, points] : chart.curves) {
    std::string path;
    for (const auto& [across, up] : points)
      path +=
          fmt::format("{}{:.1f} {:.1f}", path.empty() ? "M" : "L", x.place(across), y.place(up));
    // A line of no length shows a single point.
    svg.add("path", {{"class", "curve"}, {"d", path + "l0 0"}, {"stroke", css_colour(colour)}})
        .add("title")
        .text(name);
    add_key(figure, name, colour);
  }
}

void add_confusion_matrix(const Element& parent, const Tally& tally,
                          const std::vector<std::string>& classes) {
  constexpr std::size_t kMostClasses = 24;
  constexpr double kCell = 30;
  constexpr double kMargin = 140;
  const std::map<std::int64_t, Confusion> sums = confusion_by_class(tally);
  const auto labels = sums | std::views::keys;
  std::vector<std::int64_t> shown(labels.begin(), labels.end());
  std::ranges::stable_sort(shown, {}, [&](std::int64_t label) {
    return 2 * sums.at(label).right - sums.at(label).actual - sums.at(label).chosen;
  });
  shown.resize(std::min(shown.size(), kMostClasses));
  std::ranges::sort(shown);

  const Element figure = parent.add("figure");
  figure.add("figcaption")
      .text(fmt::format(
          "Each row is a true class, and shows in per cent what the model took it for{}",
          shown.size() < sums.size()
              ? fmt::format(" (the {} classes with the most faults)", shown.size())
              : ""));
  const double side = kMargin + kCell * static_cast<double>(shown.size());
  const Element svg = figure.add("svg", {{"viewBox", fmt::format("0 0 {} {}", side + 90, side)},
                                         {"width", side + 90},
                                         {"role", "img"},
                                         {"aria-label", "The confusion matrix"}});
  for (double y = kMargin; const std::int64_t truth : shown) {
    const std::string name = shortened(classes[truth]);
    svg.add("text", {{"x", kMargin - 6}, {"y", y + 19}, {"text-anchor", "end"}}).text(name);
    svg.add("text",
            {{"transform", fmt::format("translate({} {}) rotate(-50)", y + 17, kMargin - 6)}})
        .text(name);
    for (double x = kMargin; const std::int64_t guess : shown) {
      const auto cell = tally.confusion.find({truth, guess});
      const std::int64_t count = cell != tally.confusion.end() ? cell->second : 0;
      const double share = share_of(static_cast<double>(count), sums.at(truth).actual);
      svg.add("rect", {{"x", x},
                       {"y", y},
                       {"width", kCell - 1},
                       {"height", kCell - 1},
                       {"fill", truth == guess || count == 0 ? "#2b7bd6" : "#e0452c"},
                       {"fill-opacity", 0.05 + 0.65 * std::sqrt(share)}})
          .add("title")
          .text(fmt::format("{} taken for {}: {}", classes[truth], classes[guess], count));
      if (share >= 0.005)
        svg.add("text", {{"x", x + kCell / 2}, {"y", y + 19}, {"text-anchor", "middle"}})
            .text(fmt::format("{:.0f}", 100 * share));
      x += kCell;
    }
    y += kCell;
  }
}

}  // namespace gradine::tasks
