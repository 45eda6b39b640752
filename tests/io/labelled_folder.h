// A folder of pictures with labels, and what the readers make of it.
#pragma once

#include <gradine/io/labels.h>

#include <cmath>
#include <sstream>
#include <utility>

#include "support/pictures.h"
#include "support/testing.h"

namespace test {

class LabelledFolder : public testing::Test {
 protected:
  /// Of 40 x 20 pixels. No two are alike.
  void add_pictures(const std::vector<std::string>& names) {
    for (const std::string& name : names)
      folder.write(name, png(enlarged({2, 1, {++pictures_, 0}}, 20)));
  }

  /// Sets `set`, and describes it as "a: cat 4 2 20 12, dog 0 5 10 20; b:" or "a: cat; b: dog".
  std::string read(const std::string& data, const gr::io::LabelOptions& options = {}) {
    set = gr::io::LabelFiles(data == "." ? folder.path() : folder.path() / data, options)
              .survey({.validation_share = 0});
    std::ostringstream text;
    for (const auto* const pictures : {&set.train, &set.validation}) {
      for (const gr::io::LabelledPicture& picture : *pictures) {
        text << (text.tellp() > 0 ? "; " : "") << picture.file.stem().string() << ':';
        describe(picture, text);
      }
    }
    return text.str();
  }

  Result noted(std::string_view part) const {
    std::string all;
    for (const std::string& note : set.notes) all += note + '\n';
    if (all.find(part) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << part << "' is not in: " << all;
  }

  Result refused(const std::string& data, std::initializer_list<std::string_view> parts) {
    return fails<gr::FileError>([&] { read(data); }, parts);
  }

  Folder folder;
  gr::io::LabelledSet set;

 private:
  void describe(const gr::io::LabelledPicture& picture, std::ostream& text) const {
    const char* separator = " ";
    for (const auto& [box, label, is_crowd] : picture.objects) {
      text << std::exchange(separator, ", ") << set.classes[label];
      for (const double corner : {box.x1, box.y1, box.x2, box.y2})
        text << ' ' << static_cast<double>(std::llround(corner * 1000)) / 1000;
    }
    if (set.kind == gr::io::LabelKind::boxes) return;
    for (const std::int64_t label : picture.labels)
      text << std::exchange(separator, ", ") << set.classes[label];
  }

  int pictures_ = 0;
};

}  // namespace test
