// What an ONNX network takes and gives, read off its graph and its metadata. Part of gradine::io.
// docs/models.md has the rules.
//
//   gr::io::ModelAccount account = gr::io::account_of(model);
//   const auto known = gr::io::match_classes(account, folder.classes);
//   const auto labels = gr::io::fit_to_classes(model, account, folder.classes, known);
//   gr::io::ImageClassifier classifier(model, account);
//   ...train it on pictures that are read by account.preprocessing(), with those labels...
//   gr::io::store_account(account, model);
#pragma once

#include <gradine/io/images.h>
#include <gradine/io/onnx.h>

namespace gradine::io {

/// Where a fact about a model comes from. Each goes before those above it.
enum class Origin : std::uint8_t {
  ambiguous,  ///< The file allows several answers, and the value is only one of them.
  assumed,    ///< The file does not tell, and the value is the usual one.
  graph,
  metadata,
  caller,
};

template <class T>
struct Fact {
  T value{};
  Origin origin = Origin::assumed;
};

/// The axes of a network's input. Data that are no pictures count as `nchw`.
enum class InputLayout : std::uint8_t { nchw, nhwc, nhw };

/// What a network does to its logits.
enum class FinalActivation : std::uint8_t { none, softmax, sigmoid };

/// The enumerator's name.
GRADINE_API std::string_view to_string(InputLayout layout);
GRADINE_API std::string_view to_string(FinalActivation activation);

/// As in `Preprocessing`: values from 0 to 1 become `(value - mean) / deviation`.
struct Scaling {
  std::vector<double> mean{};
  std::vector<double> deviation{};
};

/// What the caller knows better than the file. What is left out is read off the file.
struct InputOptions {
  std::optional<InputLayout> layout{};
  /// Height and width.
  std::optional<Shape> size{};
  std::optional<Fit> fit{};
  Scaling scaling{};
};

/// As options do, this may gain members.
struct GRADINE_API ModelAccount {
  Fact<InputLayout> layout;
  /// Of one example, with its channels first whatever the layout.
  Fact<Shape> shape;
  Fact<Fit> fit;
  Fact<Scaling> scaling;
  /// The network takes blue first and red last.
  bool bgr = false;

  /// Of one example's first output.
  Shape output;
  FinalActivation activation = FinalActivation::none;
  /// The layers that give the classes' logits. A backbone has none: it gives features.
  Fact<std::vector<std::string>> head;
  /// A name for each output, or two for a single output, which is the score of the second. Where
  /// they are assumed, they are numbers. There are none unless the output is a vector.
  Fact<std::vector<std::string>> classes;

  /// Its examples are [3, H, W] or [1, H, W].
  bool takes_pictures() const;
  /// How to read pictures for the network. Throws `Unsupported` if it takes no pictures, or if the
  /// layout or the scaling is ambiguous.
  Preprocessing preprocessing() const;
  /// The shape of the network's own input for so many examples.
  Shape input(std::int64_t batch) const;
};

/// Throws `InvalidArgument` for options or metadata that do not fit the network.
GRADINE_API ModelAccount account_of(const OnnxModel& model, const InputOptions& options = {});

/// Writes the classes and the preprocessing into the model's metadata, brings what other tools have
/// stored there into line, and declares the input's size. Classes that are assumed are not stored.
GRADINE_API void store_account(const ModelAccount& account, OnnxModel& model);

/// The number of each name among the account's classes, or -1. Names match in any Unicode form,
/// and in any letter case unless that leaves a choice. A model without names takes as many names as
/// it has classes in their order, unless they are its classes' numbers.
GRADINE_API std::vector<std::int64_t> match_classes(const ModelAccount& account,
                                                    const std::vector<std::string>& names);

/// Makes the model tell these classes apart, and updates the account. `known` is what
/// `match_classes` gives, with -1 for any class that is to start anew. A known class keeps its row
/// of weights, and its number if that still exists. A backbone gets a head. Returns each name's new
/// number.
GRADINE_API std::vector<std::int64_t> fit_to_classes(OnnxModel& model, ModelAccount& account,
                                                     const std::vector<std::string>& names,
                                                     const std::vector<std::int64_t>& known,
                                                     std::uint64_t seed = 0);

/// A model as a layer from pictures [N, C, H, W] to logits [N, classes], whatever its layout and
/// its final activation. It shares the model's state. The model must outlive it, and not change.
class GRADINE_API ImageClassifier : public nn::Layer {
 public:
  /// Throws `Unsupported` if the account has no classes.
  ImageClassifier(const OnnxModel& model, ModelAccount account);

  /// Those that the file itself gives, or their softmax if it gives logits.
  Var probabilities(const Var& logits) const;
  /// For `TrainOptions::loss` and `evaluate`: the one that these probabilities call for.
  Loss loss() const;

 private:
  Var forward(const Var& x) const override;

  const onnx::Network* network_;
  ModelAccount account_;
};

}  // namespace gradine::io
