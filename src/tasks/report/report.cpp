#include "tasks/report/report.h"

#include <gradine/io/files.h>

#include <algorithm>
#include <sstream>

#include "tasks/destinations.h"
#include "tasks/report/charts.h"
#include "tasks/report/gallery.h"
#include "tasks/rows.h"

namespace gradine::tasks {
namespace {

// It has none of the signs that XML escapes, which a browser would not undo in a style sheet.
constexpr const char* kStyle =
    ":root{color-scheme:light dark}"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:1100px;margin:2em auto;padding:0 "
    "1em;overflow-wrap:anywhere}"
    "h1{font-size:1.5em}h2{font-size:1.2em;margin-top:2em;border-bottom:1px solid #8884}"
    "figure{margin:0}small{display:block;opacity:.7}"
    "svg{max-width:100%;height:auto}svg text{font-size:12px;fill:currentColor}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{padding:.2em 1.2em .2em "
    "0;text-align:right;overflow-wrap:normal}th:first-child{text-align:left;overflow-wrap:anywhere}"
    "tbody th{font-weight:normal}tbody tr{border-top:1px solid #8883}"
    ".figures{display:flex;flex-wrap:wrap;gap:1em 3em}.figures b{display:block;font-size:1.8em}"
    ".charts,.gallery{display:grid;gap:1em;grid-template-columns:repeat(auto-fill,minmax(min(420px,"
    "100%),1fr))}"
    ".gallery:not(.pairs){grid-template-columns:repeat(auto-fill,minmax(220px,1fr))}"
    ".pairs figure{display:grid;grid-template-columns:1fr 1fr;column-gap:4px}.pairs "
    "figcaption{grid-column:1/3}"
    ".gallery svg,.chart svg{display:block;width:100%}"
    ".key{margin-right:1em;display:inline-block}.key "
    "i{display:inline-block;width:.8em;height:.8em;margin-right:.3em}"
    ".grid{stroke:#8884}.mark{stroke:#888;stroke-dasharray:4}"
    ".curve{fill:none;stroke-width:2.5;stroke-linecap:round;stroke-linejoin:round}"
    ".box{fill:transparent;stroke-width:1.5;vector-effect:non-scaling-stroke}";

void add_headline(const Element& body, const Report& report, const Scores& scores) {
  body.add("h1").text(report.title);
  const bool has_best = report.history != nullptr && report.history->has_best();
  body.add("p").text(fmt::format(
      "{}n {} {}examples",
      has_best ? fmt::format("Epoch {}, o", report.history->best().end.progress.epoch) : "O",
      scores.examples,
      report.is_held_out          ? "held-out "
      : report.history != nullptr ? "training "
                                  : ""));
  const Element figures = body.add("div", {{"class", "figures"}});
  for (const Figure& figure : scores.figures)
    figures.add("div").text(title_of(figure)).add("b").text(value_of(figure));
  const Purpose& purpose = report.model.network().purpose;
  if (purpose.task == Task::detect)
    figures.add("div").text("threshold").add("b").text(fmt::format("{:.2f}", purpose.threshold));
}

void add_learning_curves(const Element& body, const Report& report) {
  const History& history = *report.history;
  const auto best = static_cast<double>(history.best().end.progress.epoch);
  Chart losses{
      "Loss",
      "epoch",
      {{"training, augmented", 0}, {report.is_held_out ? "held out" : "training, as it is", 1}},
      false,
      best};
  Chart scores{"Scores, with a line at the epoch that was kept", "epoch", {}, true, best};
  for (const Epoch& epoch : history.epochs()) {
    const auto at = static_cast<double>(epoch.end.progress.epoch);
    losses.curves[0].points.emplace_back(at, epoch.end.progress.loss);
    losses.curves[1].points.emplace_back(at, epoch.scores.loss);
    for (std::int64_t i = 0; const Figure& figure : epoch.scores.figures) {
      if (i == std::ssize(scores.curves)) scores.curves.push_back({title_of(figure), i});
      scores.curves[i++].points.emplace_back(at, figure.value);
    }
  }
  body.add("h2").text("Training");
  const Element charts = body.add("div", {{"class", "charts"}});
  add_chart(charts, losses);
  add_chart(charts, scores);
}

void add_class_table(const Element& body, const Scores& scores) {
  if (scores.classes.empty()) return;
  const Element table = body.add("table");
  const Element head = table.add("thead").add("tr");
  head.add("th").text("class");
  for (const Figure& figure : scores.classes[0].figures) head.add("th").text(title_of(figure));
  const Element rows = table.add("tbody");
  for (const auto& [name, figures] : scores.classes) {
    const Element row = rows.add("tr");
    row.add("th").text(name);
    for (const Figure& figure : figures) row.add("td").text(value_of(figure));
  }
}

void add_precision_curves(const Element& body, const Report& report) {
  constexpr std::size_t kMostCurves = 12;
  const auto ranked = ranked_claims(report.tally);
  std::vector<std::pair<std::int64_t, std::int64_t>> commonest(report.tally.truths.begin(),
                                                               report.tally.truths.end());
  std::ranges::stable_sort(commonest, std::greater(),
                           [](const auto& entry) { return entry.second; });
  commonest.resize(std::min(commonest.size(), kMostCurves));
  const bool detects = report.model.network().purpose.task == Task::detect;
  const Element charts = body.add("div", {{"class", "charts"}});
  for (const int overlap : detects ? std::vector{0, kOverlaps / 2} : std::vector{0}) {
    Chart chart{fmt::format("Precision{}{}",
                            detects ? fmt::format(" at an IoU of {:g}", 0.5 + 0.05 * overlap) : "",
                            commonest.size() < ranked.size() ? ", of the commonest classes" : ""),
                "recall",
                {},
                true};
    for (const auto& [label, truths] : commonest) {
      Curve& curve = chart.curves.emplace_back(report.model.classes()[label], label);
      for (const double precision : precision_curve(ranked.at(label), truths, overlap)) {
        curve.points.emplace_back(static_cast<double>(curve.points.size()) / 100, precision);
      }
    }
    add_chart(charts, chart);
  }
}

void add_sections(const Element& body, const Report& report) {
  const Scores scores = report.model.scores(report.tally);
  add_headline(body, report, scores);
  if (report.history != nullptr && report.history->has_best()) add_learning_curves(body, report);
  body.add("h2").text("By class");
  add_class_table(body, scores);
  body.add("h2").text(report.tally.confusion.empty() ? "Precision and recall" : "Confusion");
  report.tally.confusion.empty() ? add_precision_curves(body, report)
                                 : add_confusion_matrix(body, report.tally, report.model.classes());
  if (report.model.account().takes_pictures()) {
    body.add("h2").text("The worst predictions");
    add_worst(body, report.exam, report.model, report.tally, report.context);
    if (report.training != nullptr) {
      body.add("h2").text("Training examples, as the model gets them");
      add_samples(body, *report.training, report.model);
    }
  }
  body.add("h2").text("The model and the data");
  const Element facts = body.add("ul");
  for (const std::string& fact : report.facts) facts.add("li").text(fact);
}

}  // namespace

void write_report(const std::string& file, const Report& report) {
  pugi::xml_document document;
  const Element html = Element(document).add("html", {{"lang", "en"}});
  const Element head = html.add("head");
  head.add("title").text(report.title);
  head.add("style").text(kStyle);
  add_sections(html.add("body"), report);

  std::ostringstream page;
  // In HTML, <meta> has no end tag, and <i/> is a start tag.
  page << "<!DOCTYPE html>\n";
  document.save(
      page, "",
      pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  std::string text = std::move(page).str();
  text.insert(text.find("<title>"),
              R"(<meta charset="utf-8"><meta name="viewport" content="width=device-width">)");
  write_or_rescue(
      file, [&](const std::string& name) { io::write_file(name, std::as_bytes(std::span(text))); });
}

}  // namespace gradine::tasks
