// What a folder's name says about its contents.
#pragma once

#include <cstdint>
#include <string_view>

namespace gradine::io {

/// The splits of a data set. For validation, the earlier of `validation` and `test` is preferred.
enum class Split : std::uint8_t { none, train, validation, test, unlabelled };

struct SplitName {
  Split split = Split::none;
  /// It says nothing else, as "Train" and "training_set" do. "seg_train" and "test tube" say more.
  bool plain = false;
};

SplitName split_name(std::string_view name);

/// Whether the name tells when or in which lot pictures were collected, and so is no class:
/// "2019", "2021-03-05", "batch_2", "foldA", "train".
bool names_a_batch(std::string_view name);

}  // namespace gradine::io
