#pragma once

#include "core/index.h"
#include "runtime/operator.h"

namespace gradine {

/// A problem that has passed its checks, with everything deduced. There is a spec for each port;
/// those that are left out are `Spec()`.
struct Signature {
  const Operator* op = nullptr;
  std::vector<Spec> inputs;
  std::vector<Spec> outputs;
  std::vector<bool> accumulates;
  std::any any_options;
  Precision precision = Precision::normal;

  template <class Options>
  const Options& options() const {
    return std::any_cast<const Options&>(any_options);
  }

  /// The type of the arithmetic: f64 if any tensor is, and otherwise f32.
  DType compute_type() const;
};

/// Checks a problem. Throws `InvalidArgument` or `Unsupported`, naming the operator.
Signature resolve(const Problem& problem, Precision precision);
/// The same for an operator that has been found.
Signature resolve(const Operator& op, const Problem& problem, Precision precision);

/// The problem string.
std::string to_string(const Signature& signature);

/// What `Operator::infer` works on. The inputs' number, presence and kind of type have been
/// checked. Messages need not name the operator: `resolve` does.
class Inference : public Signature {
 public:
  explicit Inference(const std::vector<Output>& requests) : requests_(requests) {}

  /// True if the output is required or asked for.
  bool wants(std::size_t output) const;
  /// The shape that the caller gave for an output that the inputs do not determine.
  const Shape& given_shape(std::size_t output) const;

  /// These check an input, if it is present.
  void expect_shape(std::size_t input, const Shape& shape) const;
  void expect_rank(std::size_t input, int lowest, int highest) const;

  /// The type in which a result computed from `dtype` data is stored at this precision.
  DType stored(DType dtype) const;

  /// Checks a wanted output against `shape`. The type and the layout serve unless the caller
  /// gave others.
  void deduce(std::size_t output, const Shape& shape, DType dtype, const Layout& layout = {});
  /// The same, in the stored type of `like`, and in its layout if the ranks agree.
  void deduce_like(std::size_t output, const Shape& shape, const Spec& like);
  /// The same in its own type at any precision, for an operator that only moves elements.
  void deduce_moved(std::size_t output, const Shape& shape, const Spec& like);

 private:
  const Output& request(std::size_t output) const;

  const std::vector<Output>& requests_;
};

}  // namespace gradine
