#include "tasks/data/examples.h"

#include <gradine/ops/layout.h>

#include <atomic>
#include <cmath>
#include <mutex>

namespace gradine::tasks {
namespace {

std::span<float> values_of(const Tensor& tensor) {
  return {tensor.mutable_data<float>(), static_cast<std::size_t>(tensor.count())};
}

}  // namespace

class Examples::Gone {
 public:
  explicit Gone(std::int64_t size) : is_gone_(size) {}

  bool has(std::int64_t index) const { return is_gone_[index]; }

  /// Calls `work`, and returns false if the example has gone.
  bool attempt(std::int64_t index, const auto& work) {
    if (2 * count_ > std::ssize(is_gone_)) {
      throw FileError(fmt::format("most of {} pictures can no longer be read", is_gone_.size()));
    }
    try {
      if (!has(index)) work();
    } catch (const FileError& error) {
      if (is_gone_[index].exchange(true)) return false;
      const std::lock_guard lock(mutex_);
      news_.emplace_back(error.what());
      ++count_;
    }
    return !has(index);
  }

  std::vector<std::string> take_news() {
    const std::lock_guard lock(mutex_);
    return std::exchange(news_, {});
  }

 private:
  std::vector<std::atomic<bool>> is_gone_;
  std::atomic<std::int64_t> count_ = 0;
  std::mutex mutex_;
  std::vector<std::string> news_;
};

Examples::Examples(const Data& data, Split split, const Model& model,
                   const io::Augmentation& augmentation)
    : data_(data), model_(model), pictures_(&data.pictures(split)) {
  const io::Preprocessing preprocessing = model.account().preprocessing();
  all_ = {
      std::ssize(*pictures_), model.target_specs(data.set),
      [=, &data, &model, pictures = pictures_](
          std::int64_t index, std::optional<std::uint64_t> seed, std::span<const Tensor> example) {
        const io::LabelledPicture& picture = (*pictures)[index];
        const io::View view = io::load_picture(picture.file, preprocessing, augmentation, seed,
                                               values_of(example[0]));
        model.write_targets(picture, data.set, view.window, example.subspan(1));
      },
      true};
  all_.tensors.insert(all_.tensors.begin(), Spec(preprocessing.shape));
  skip_what_goes();
}

Examples::Examples(const Data& data, const Dataset& examples, const Model& model)
    : data_(data), model_(model) {
  all_ = {examples.size,
          {Spec(model.account().shape.value), Spec(Shape(), DType::i64)},
          [load = examples.load](std::int64_t index, std::optional<std::uint64_t> /*seed*/,
                                 std::span<const Tensor> example) {
            *example[1].mutable_data<std::int64_t>() = load(index, values_of(example[0]));
          }};
  skip_what_goes();
}

void Examples::skip_what_goes() {
  gone_ = std::make_shared<Gone>(size());
  all_.load = [gone = gone_, size = size(), load = std::move(all_.load)](
                  std::int64_t index, std::optional<std::uint64_t> seed,
                  std::span<const Tensor> example) {
    while (!gone->attempt(index, [&] { load(index, seed, example); })) index = (index + 1) % size;
  };
}

std::string Examples::name_of(std::int64_t index) const {
  return pictures_ != nullptr ? (*pictures_)[index].file.string()
                              : fmt::format("example {}", index);
}

void Examples::report_gone(const Listener& listener) const {
  for (const std::string& message : gone_->take_news()) say(listener, "skipped {}", message);
}

Tally Examples::judge(std::int64_t batch, const Context& context, const Listener& listener,
                      Share share) const {
  std::vector<std::int64_t> indices;
  for (std::int64_t i = share.first; i < size(); i += share.stride) indices.push_back(i);
  TensorDataset chosen = all_;
  chosen.load = [&](std::int64_t place, std::optional<std::uint64_t> seed,
                    std::span<const Tensor> example) { all_.load(indices[place], seed, example); };
  // The outputs, the loss, and for anything but pictures the labels.
  std::size_t outputs = 0;
  const auto build = [&](const std::vector<Var>& tensors) {
    const Results results = model_.results(tensors[0]);
    std::vector<Var> all = results.outputs;
    outputs = all.size();
    all.push_back(model_.loss(results, std::span(tensors).subspan(1), {}));
    if (pictures_ == nullptr) all.push_back(cast(tensors[1], DType::i32));
    return all;
  };
  Tally tally;
  std::size_t done = 0;
  const auto visit = [&](const std::vector<Tensor>& results) {
    stop_if_interrupted(listener);
    for (std::int64_t n = 0; n < results[0].shape()[0]; ++n) {
      const Outputs own{std::span(results).first(outputs), n};
      const std::int64_t index = indices[done++];
      tally.loss += own.are_numbers() ? *results[outputs].data<float>() : NAN;
      if (!own.are_numbers()) continue;
      io::LabelledPicture bare;
      if (pictures_ == nullptr) bare.labels = {results.back().data<std::int32_t>()[n]};
      gone_->attempt(index, [&] {
        model_.judge(index, own, pictures_ != nullptr ? (*pictures_)[index] : bare, data_.set,
                     tally);
      });
    }
  };
  const auto drop_gone = [&] {
    report_gone(listener);
    return std::erase_if(indices, [&](std::int64_t i) { return gone_->has(i); }) > 0;
  };
  drop_gone();
  // A pass that finds an example gone has counted another in its place, so it is made again.
  for (; !indices.empty(); tally = {}, done = 0) {
    chosen.size = std::ssize(indices);
    predict(model_.layer(), build, chosen, visit, batch, context);
    if (!drop_gone()) break;
  }
  return tally;
}

Examples examples_of(const Data& data, Split split, const Model& model,
                     const io::Augmentation& augmentation) {
  if (data.source == Source::pictures) return {data, split, model, augmentation};
  return {data, idx_dataset(data, split, model.account()), model};
}

}  // namespace gradine::tasks
