#include "mpi/buckets.h"

#include <gradine/error.h>
#include <gradine/ops/layout.h>

#include <limits>

namespace gradine::mpi {
namespace {

/// 4 MB of f32 take 3 ms at 10 Gbit/s, beside which a message's latency is nothing, and ResNet-18
/// still fills several before its backward pass ends.
constexpr std::int64_t kBucketElements = 1 << 20;

void copy(const Tensor& from, const Tensor& to, Device device) {
  ops::reorder(from, to, {.threads = 1, .device = device});
}

template <class T>
void divide(T* values, std::int64_t count, int by) {
  for (T& value : std::span(values, count)) value /= by;
}

}  // namespace

void Buckets::add(const Tensor& gradient) {
  const DType dtype = gradient.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Spec spec(gradient.shape(), dtype);
  make_room(spec.count(), dtype);
  Bucket& bucket = open_bucket();
  void* const place =
      static_cast<std::byte*>(bucket.memory.mutable_data()) + bucket.used * size_of(dtype);
  parts_.push_back({gradient, Tensor::wrap(place, spec)});
  copy(gradient, parts_.back().place, gradient.device());
  bucket.used += spec.count();
  if (bucket.used == bucket.memory.count()) send_bucket();
  // MPI moves messages on only while it is being called.
  int done = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
}

void Buckets::make_room(std::int64_t count, DType dtype) {
  if (count > std::numeric_limits<int>::max()) {
    throw Unsupported("a gradient has " + std::to_string(count) + " elements, more than MPI sends");
  }
  const auto has_room = [&](const Bucket& bucket) {
    return bucket.memory && bucket.memory.dtype() == dtype &&
           bucket.used + count <= bucket.memory.count();
  };
  if (!has_room(open_bucket())) send_bucket();
  if (has_room(open_bucket())) return;
  open_bucket().memory = Tensor::empty(Spec({std::max(count, kBucketElements)}, dtype));
}

void Buckets::send_bucket() {
  const auto& [memory, used] = open_bucket();
  if (used == 0) return;
  const bool wide = memory.dtype() == DType::f64;
  wide ? divide(memory.mutable_data<double>(), used, size_)
       : divide(memory.mutable_data<float>(), used, size_);
  MPI_Iallreduce(MPI_IN_PLACE, memory.mutable_data(), static_cast<int>(used),
                 wide ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, ranks_, &requests_.emplace_back());
  if (buckets_.size() == requests_.size()) buckets_.emplace_back();
}

double Buckets::finish(double loss) {
  send_bucket();
  MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
  for (const auto& [gradient, place] : parts_) copy(place, gradient, gradient.device());
  for (Bucket& bucket : buckets_) bucket.used = 0;
  requests_.clear();
  parts_.clear();
  MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, ranks_);
  return loss / size_;
}

}  // namespace gradine::mpi
