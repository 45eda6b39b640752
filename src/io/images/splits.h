// Which folders of a data set are splits, and which are classes. docs/pictures.md has the rules.
#pragma once

#include "io/images/directory.h"

namespace gradine::io {

/// The folders that the class folders lie in. One of the two may be null.
struct Splits {
  const Directory* train = nullptr;
  const Directory* validation = nullptr;
};

/// Notes what it assumes, and throws `FileError` for what is ambiguous.
Splits find_splits(const Directory& root, Notes& notes);

}  // namespace gradine::io
