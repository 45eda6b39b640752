#pragma once

#include <gradine/tensor.h>
#include <mpi.h>

namespace gradine::mpi {

/// Averages gradients over the ranks. They are gathered in buckets, whose allreduce starts when one
/// is full, while the backward pass goes on.
class Buckets {
 public:
  Buckets(MPI_Comm ranks, int size) : ranks_(ranks), size_(size) {}

  void add(const Tensor& gradient);
  /// Leaves the average in each gradient that was added, and returns that of the losses.
  double finish(double loss);

 private:
  struct Bucket {
    Tensor memory;
    std::int64_t used = 0;
  };
  /// A gradient, and its place in a bucket.
  struct Part {
    Tensor gradient;
    Tensor place;
  };

  Bucket& open_bucket() { return buckets_[requests_.size()]; }
  void make_room(std::int64_t count, DType dtype);
  void send_bucket();

  MPI_Comm ranks_;
  int size_;
  /// Those that have a request are under way, and the next is being filled.
  std::vector<Bucket> buckets_{1};
  std::vector<MPI_Request> requests_;
  std::vector<Part> parts_;
};

}  // namespace gradine::mpi
