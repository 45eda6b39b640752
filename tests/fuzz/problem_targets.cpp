// Layout tags, problem strings, and through those the operators' argument checks.
#include <gradine/check.h>
#include <gradine/gradine.h>
#include <gradine/io/text.h>

#include <algorithm>
#include <cmath>

#include "fuzz/targets.h"

namespace test::fuzz {
namespace {

namespace gr = gradine;

constexpr const char* kProblemWords =
    ":f16 :bf16 :f64 :i32 :i64 :u8 :bool :nhwc :nChw4c :Cnhw3c :ba :Ab2a :nwc :ndhwc :OIhw2i3o :@0 "
    ":@-1 "
    ":@0,1 :@-3,1 :@0,0,0,0 :@1,9,99,999 :cuda x=scalar y=auto y+=auto dx+=auto dw+=auto db=auto "
    "dbias=auto axis=0 axes=0,1 keep_dims=true stride=2 dilation=2 padding=1 padding=same "
    "padding=0/2 groups=2 "
    "kernel=2 output_padding=1 round_up=true divisor=3 count_padding=false ties=all output_size=2 "
    "spatial_scale=0.5 sampling_ratio=2 aligned=true group_size=1 part_size=2 sample_per_part=2 "
    "trans_std=0.5 gamma=0.5 size=3 scale=1.5 align_corners=true mode=linear mode=reflect step=-1 "
    "before=1 after=-1 begin=1 end=2 epsilon=0.5 momentum=0.5 training=true probability=0.5 "
    "ignore_index=1 label_smoothing=0.5 reduction=none iou_threshold=0.5 min=0.5 slope=0.5 "
    "precision=high precision=bf16 draw=1 exact=true impl=:avx2 ~integers:3 x~normal:0.5,2.0 "
    "x~uniform:-1.0,1.0 rois~boxes:2,9.0,9.0 rois~uniform:0.5,9.0 offset~uniform:0.5,9.0";

bool run_layout(const std::string& tag) {
  const std::string shown = gr::io::printable(tag);
  promised(std::ranges::none_of(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }) &&
               gr::io::as_utf8(shown) == shown,
           "a name stays text");
  gr::Layout layout;
  if (!accepts([&] { layout = gr::Layout(tag); })) return false;
  gr::Shape shape;
  while (shape.size() < layout.order().size()) shape.push_back(1 + (tag.size() + shape.size()) % 3);
  const gr::Spec spec(shape, gr::DType::f32, layout);
  promised(gr::Spec(shape, spec.dtype(), layout.to_string()) == spec, "a tag reads back");
  if (spec.size_bytes() > 1 << 16) return true;
  std::vector<double> values(spec.count());
  std::ranges::generate(values, [next = 0]() mutable { return ++next; });
  const gr::Tensor plain = gr::Tensor::from_values(gr::Spec(shape), values);
  promised(gr::ops::reorder(plain, spec).values() == values, "a layout keeps the values");
  return true;
}

Inputs layout_seeds() {
  return parts_of("nc nwc nhwc nChw16c Cnhw4c nCdhw8c gOIhw8i8o hwio a hgfedcba aBcD2d3b", " ");
}

/// Of any size. It is planned, and not run.
bool run_problem(const std::string& string) {
  std::string printed;
  if (!accepts([&] { printed = gr::check::Case(string).to_string(); })) return false;
  const gr::check::Case what(printed);
  promised(what.to_string() == printed, "a problem string reads back");
  const gr::Context context{.threads = 1 + static_cast<int>(what.seed % 64),
                            .precision = what.precision};
  accepts([&] { gr::Plan(what.problem, context, what.implementation); });
  return true;
}

/// Options that count work, as windows and samples do, need no tensor to be large.
bool is_quick(const gr::check::Case& what, const gr::Plan& plan) {
  const auto is_small = [](const gr::Spec& spec) {
    const auto is_short = [](std::int64_t extent) { return extent <= 2048; };
    return spec.count() <= 4096 && spec.size_bytes() <= 1 << 16 &&
           std::ranges::all_of(spec.shape(), is_short);
  };
  const std::string string = what.to_string();
  const auto has_many = [&](const std::string& option) {
    const std::size_t at = string.find(option);
    return at != std::string::npos && std::stoll(string.substr(at + option.size())) > 64;
  };
  if (has_many(" sampling_ratio=") || has_many(" sample_per_part=")) return false;
  return std::ranges::all_of(what.problem.inputs, is_small) &&
         std::ranges::all_of(plan.outputs(), is_small) && plan.scratch_bytes() <= 1 << 24;
}

/// Labels, indices and boxes are arguments too, which the checker would make valid.
void run_on_wild_data(const gr::check::Case& what, const gr::Plan& plan) {
  constexpr std::array kWild{0.0, 1.0, -1.0, 1e9, -1e19, 3e38, double{INFINITY}, double{NAN}};
  std::vector<gr::Tensor> inputs;
  for (std::uint64_t draw = what.seed; const gr::Spec& spec : what.problem.inputs) {
    std::vector<double> values(spec.count());
    for (double& value : values) {
      draw = draw * 6364136223846793005 + 1442695040888963407;
      value = draw >> 61 == 0 ? kWild[(draw >> 32) % kWild.size()] : draw >> 40 & 1;
    }
    inputs.push_back(spec ? gr::Tensor::from_values(spec, values) : gr::Tensor());
  }
  std::vector<gr::Tensor> outputs;
  for (const gr::Spec& spec : plan.outputs()) {
    outputs.push_back(spec ? gr::Tensor::zeros(spec) : gr::Tensor());
  }
  plan.run(inputs, outputs);
}

/// What passes the checks must run within its tensors. Extreme options may cost any accuracy.
bool run_operator(const std::string& string) {
  return accepts([&] {
    gr::check::Case what(string);
    const gr::Context context{.threads = 1, .precision = what.precision};
    std::vector<gr::Candidate> candidates = gr::implementations(what.problem, context);
    candidates.pop_back();
    std::erase_if(candidates, [](const gr::Candidate& one) { return !one.declined.empty(); });
    what.implementation = candidates.at(string.size() % candidates.size()).name;
    const gr::Plan plan(what.problem, context, what.implementation);
    if (!is_quick(what, plan)) return;
    accepts([&] { run_on_wild_data(what, plan); });
    const gr::check::Report report = gr::check::compare(what, context);
    promised(report || report.failure.find(" is off by ") != std::string::npos, report.failure);
  });
}

/// With their outputs spelled out, and as they are.
Inputs problem_seeds() {
  Inputs seeds = gr::check::examples();
  for (const std::string& example : gr::check::examples()) {
    seeds.push_back(gr::check::Case(example).to_string());
  }
  return seeds;
}

}  // namespace

Target layouts_target() { return {"layouts", run_layout, layout_seeds}; }
Target problems_target() { return {"problems", run_problem, problem_seeds, kProblemWords}; }
Target operators_target() {
  return {"operators", run_operator, gr::check::examples, kProblemWords};
}

}  // namespace test::fuzz
