#pragma once

#include "tasks/models/model.h"

namespace gradine::tasks {

/// One split of the data, as the tensors that a model takes: a picture, and then its targets.
///
/// Its files may be deleted or damaged while it is in use. Such an example is named once, and
/// skipped from then on. Loading throws `FileError` only when most have gone.
class Examples {
 public:
  /// The data, whose labels are the model's, and the model must outlive it.
  Examples(const Data& data, Split split, const Model& model, const io::Augmentation& augmentation);
  /// For a classifier, of anything but pictures.
  Examples(const Data& data, const Dataset& examples, const Model& model);

  std::int64_t size() const { return all_.size; }
  /// The next example that is still there fills the place of one that has gone.
  const TensorDataset& tensors() const { return all_; }
  /// The file of an example, or its number.
  std::string name_of(std::int64_t index) const;

  struct Share {
    std::int64_t first = 0;
    std::int64_t stride = 1;
  };
  /// Judges every `stride`-th example from `first` on, but for those that have gone. The listener
  /// may interrupt it. Outputs that are not finite give a loss of NaN.
  Tally judge(std::int64_t batch, const Context& context, const Listener& listener,
              Share share) const;
  /// Tells of the examples that have gone since the last call.
  void report_gone(const Listener& listener) const;

 private:
  class Gone;

  void skip_what_goes();

  const Data& data_;
  const Model& model_;
  /// Null unless the data are pictures.
  const std::vector<io::LabelledPicture>* pictures_ = nullptr;
  TensorDataset all_;
  std::shared_ptr<Gone> gone_;
};

/// Of pictures, or of IDX data.
Examples examples_of(const Data& data, Split split, const Model& model,
                     const io::Augmentation& augmentation = {0, 1});

}  // namespace gradine::tasks
