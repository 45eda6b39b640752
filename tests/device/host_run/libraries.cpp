// Stand-ins for cuBLAS and cuDNN: plain loops that refuse what those would refuse. They let the
// host run test all that the core does around the two.
#include "backends/libraries.h"

#include <gradine/error.h>

#include <vector>

#include "core/element.h"
#include "device.h"

namespace gradine::gpu {
namespace host_run {
namespace {

void expect(bool condition, const char* what) {
  if (!condition) throw Error(std::string("host run: a library would refuse ") + what);
}

void expect_aligned(const void* memory, Index alignment) {
  expect(is_device_memory(memory) && reinterpret_cast<std::uintptr_t>(memory) % alignment == 0,
         "memory that is misaligned or the host's");
}

constexpr Index kWorkspaceBytes = 1000;

/// The libraries may use all of it.
void soil(Workspace workspace, Index needed) {
  expect(workspace.bytes >= needed, "a short workspace");
  expect_aligned(workspace.data, kWorkspaceAlignment);
  enqueue([=] {
    static_cast<char*>(workspace.data)[0] = 0;
    static_cast<char*>(workspace.data)[needed - 1] = 0;
  });
}

double read(const void* data, DType dtype, Index at) {
  return with_type(dtype, [&]<class T>(T) { return to_double(static_cast<const T*>(data)[at]); });
}

void write(void* data, DType dtype, Index at, double value) {
  with_type(dtype, [&]<class T>(T) { static_cast<T*>(data)[at] = from_double<T>(value); });
}

/// Tensor cores add this many products exactly, and then truncate their f32 sum.
constexpr Index kExactTerms = 8;

double truncated(double sum) {
  const auto rounded = static_cast<float>(sum);
  return std::fabs(rounded) > std::fabs(sum) && std::isfinite(rounded)
             ? std::nextafter(rounded, 0.0F)
             : rounded;
}

/// TF32 has the ten fraction bits of f16.
void round_to_tf32(std::vector<double>& values) {
  for (double& value : values) {
    int exponent = 0;
    value = std::ldexp(std::rint(std::ldexp(std::frexp(value, &exponent), 11)), -11);
    value = std::ldexp(value, exponent);
  }
}

/// One matrix of a stack, row by row; or column by column, if `flipped`.
std::vector<double> matrix(const void* data, DType dtype, const BlasMatrices& stack, Index number,
                           Index rows, Index columns, bool flipped) {
  std::vector<double> values;
  values.reserve(rows * columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      const Index at = stack.transposed != flipped ? i * stack.leading + j : j * stack.leading + i;
      values.push_back(read(data, dtype, number * stack.stride + at));
    }
  }
  return values;
}

/// One running sum in the type of the arithmetic: the least accurate thing that a library may do
/// without tensor cores.
template <class T>
double dot(const double* a, const double* b, Index count) {
  T sum = 0;
  for (Index i = 0; i < count; ++i) sum = static_cast<T>(sum + a[i] * b[i]);
  return sum;
}

double tensor_core_dot(const double* a, const double* b, Index count) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) {
    sum += a[i] * b[i];
    if ((i + 1) % kExactTerms == 0) sum = truncated(sum);
  }
  return truncated(sum);
}

void run_gemm(const Gemm& gemm, const void* a, const void* b, void* c) {
  const auto product = gemm.tf32 || size_of(gemm.operands) == 2 ? tensor_core_dot
                       : gemm.operands == DType::f64            ? dot<double>
                                                                : dot<float>;
  for (Index number = 0; number < gemm.count; ++number) {
    auto rows = matrix(a, gemm.operands, gemm.a, number, gemm.m, gemm.k, false);
    auto columns = matrix(b, gemm.operands, gemm.b, number, gemm.n, gemm.k, true);
    if (gemm.tf32) {
      round_to_tf32(rows);
      round_to_tf32(columns);
    }
    for (Index j = 0; j < gemm.n; ++j) {
      for (Index i = 0; i < gemm.m; ++i) {
        const double* const row = &rows[i * gemm.k];
        const double* const column = &columns[j * gemm.k];
        write(c, gemm.result, number * gemm.c.stride + j * gemm.c.leading + i,
              product(row, column, gemm.k));
      }
    }
  }
}

class PlainConvolution final : public ConvolutionAlgorithm {
 public:
  explicit PlainConvolution(const Convolution& problem) : p_(problem) {
    expect(p_.axes == 2 || p_.axes == 3, "that number of axes");
    expect(p_.batch > 0, "an empty batch");
    for (int i = 0; i < p_.axes; ++i) {
      const int room = p_.in[i] + 2 * p_.padding[i] - (p_.kernel[i] - 1) * p_.dilation[i] - 1;
      expect(p_.in[i] > 0 && room >= 0 && p_.out[i] == room / p_.stride[i] + 1, "those extents");
    }
  }

  Index workspace_bytes() const override { return kWorkspaceBytes; }

  /// cuDNN may refuse at this point what it has ranked. This one does so at a dilation of 3.
  bool run(void* x, void* w, void* y, Workspace workspace, void* stream) const override {
    for (const void* const memory : {x, w, y}) expect_aligned(memory, kLibraryAlignment);
    if (p_.dilation[0] == 3) return false;
    soil(workspace, workspace_bytes());
    enqueue_kernel(static_cast<Stream*>(stream), [=, copy = *this] { copy.compute({x, w, y}); });
    return true;
  }

 private:
  /// Positions in x, in w and in y.
  using Term = std::array<Index, 3>;

  Index volume(const Convolution::PerAxis& extents) const {
    return Index{extents[0]} * extents[1] * (p_.axes == 3 ? extents[2] : 1);
  }

  std::vector<Term> spatial_terms() const {
    std::vector<Term> terms{{0, 0, 0}};
    for (int i = 0; i < p_.axes; ++i) {
      std::vector<Term> longer;
      for (const auto& [x, w, y] : terms) {
        for (Index pair = 0; pair < Index{p_.out[i]} * p_.kernel[i]; ++pair) {
          const Index out = pair / p_.kernel[i];
          const Index tap = pair % p_.kernel[i];
          const Index in = out * p_.stride[i] + tap * p_.dilation[i] - p_.padding[i];
          if (in < 0 || in >= p_.in[i]) continue;
          longer.push_back({x * p_.in[i] + in, w * p_.kernel[i] + tap, y * p_.out[i] + out});
        }
      }
      terms = std::move(longer);
    }
    return terms;
  }

  void compute(const std::array<void*, 3>& data) const {
    const Term outer{p_.batch, p_.out_channels, p_.batch};
    const Term channels{p_.in_channels, p_.in_channels / p_.groups, p_.out_channels};
    const Term pixels{volume(p_.in), volume(p_.kernel), volume(p_.out)};
    const int to = std::array{2, 0, 1}[static_cast<int>(p_.result)];
    const int a = (to + 1) % 3;
    const int b = (to + 2) % 3;
    std::array<std::vector<double>, 3> values;
    for (int t = 0; t < 3; ++t) {
      values[t].resize(outer[t] * channels[t] * pixels[t]);
      for (Index i = 0; i < std::ssize(values[t]) && t != to; ++i) {
        values[t][i] = read(data[t], p_.dtype, i);
      }
      if (p_.tf32) round_to_tf32(values[t]);
    }

    const bool truncates = p_.tf32 || size_of(p_.dtype) == 2;
    std::vector<std::uint8_t> added(truncates ? values[to].size() : 0);
    const std::vector<Term> terms = spatial_terms();
    for (Index plane = 0; plane < outer[0] * channels[2] * channels[1]; ++plane) {
      const Index i = plane % channels[1];
      const Index o = plane / channels[1] % channels[2];
      const Index n = plane / channels[1] / channels[2];
      const Term first{n, o, n};
      const Term channel{o / (channels[2] / p_.groups) * channels[1] + i, i, o};
      std::array<double*, 3> at{};
      for (int t = 0; t < 3; ++t) {
        at[t] = &values[t][first[t] * channels[t] * pixels[t] +
                           channel[t] * (p_.channels_last ? 1 : pixels[t])];
      }
      const Term step = p_.channels_last ? channels : Term{1, 1, 1};
      for (const Term& term : terms) {
        double& sum = at[to][term[to] * step[to]];
        sum += at[a][term[a] * step[a]] * at[b][term[b] * step[b]];
        if (truncates && ++added[&sum - values[to].data()] % kExactTerms == 0) sum = truncated(sum);
      }
    }
    for (Index i = 0; i < std::ssize(values[to]); ++i) write(data[to], p_.dtype, i, values[to][i]);
  }

  Convolution p_;
};

class StandIns final : public Libraries {
 public:
  Index prepare_gemm() override { return kWorkspaceBytes; }

  void multiply(const Gemm& gemm, const void* a, const void* b, void* c, Workspace workspace,
                void* stream) override {
    const auto fits = [](const BlasMatrices& stack, Index rows, Index columns) {
      return stack.leading >= (stack.transposed ? columns : rows) && stack.stride >= 0;
    };
    expect(gemm.m > 0 && gemm.n > 0 && gemm.k > 0 && gemm.count > 0, "an empty product");
    expect(fits(gemm.a, gemm.m, gemm.k) && fits(gemm.b, gemm.k, gemm.n) &&
               fits(gemm.c, gemm.m, gemm.n) && !gemm.c.transposed,
           "those strides");
    expect(
        gemm.result == gemm.operands || (gemm.result == DType::f32 && size_of(gemm.operands) == 2),
        "those types");
    soil(workspace, kWorkspaceBytes);
    enqueue_kernel(static_cast<Stream*>(stream), [=] { run_gemm(gemm, a, b, c); });
  }

  std::string_view convolution_name() const override { return "cudnn"; }

  /// cuDNN has gaps too. With this one, the tests see our own kernels take over.
  std::unique_ptr<ConvolutionAlgorithm> find_algorithm(const Convolution& problem) override {
    if (problem.dtype == DType::f64 && problem.channels_last) return nullptr;
    return std::make_unique<PlainConvolution>(problem);
  }
};

}  // namespace
}  // namespace host_run

Libraries& own_libraries() {
  static host_run::StandIns stand_ins;
  return stand_ins;
}

}  // namespace gradine::gpu
