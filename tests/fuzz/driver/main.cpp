// libFuzzer's entry points. GRADINE_FUZZ_TARGET names the target, and without it they are listed.
// GRADINE_FUZZ_CORPUS names a folder that gets its seeds.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <optional>

#include "fuzz/mutator.h"

namespace {

std::optional<test::fuzz::Target> target;

}  // namespace

extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* const name = std::getenv("GRADINE_FUZZ_TARGET");
  for (const test::fuzz::Target& one : test::fuzz::targets()) {
    if (name == nullptr) std::cout << one.name << '\n';
    if (name != nullptr && one.name == name) target = one;
  }
  if (name != nullptr && !target) std::cerr << "there is no target " << name << '\n';
  if (!target) std::exit(name == nullptr ? 0 : 2);
  if (const char* const corpus = std::getenv("GRADINE_FUZZ_CORPUS")) {
    for (int number = 0; const std::string& seed : target->seeds()) {
      std::ofstream(test::Path(corpus) / ("seed-" + std::to_string(number++))) << seed;
    }
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target->run({data, data + size});
  return 0;
}

/// A fifth of the changes to text are libFuzzer's own, which know the bytes that the code compares.
std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  static test::fuzz::Mutator mutator(*target);
  const std::string input(data, data + size);
  if (seed % 5 == 0 || !test::fuzz::Mutator::suits(input))
    return LLVMFuzzerMutate(data, size, room);
  const std::string text = mutator.mutated(input, seed).substr(0, room);
  std::ranges::copy(text, data);
  return text.size();
}
}
