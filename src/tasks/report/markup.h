// Writing HTML and SVG. All text goes through the XML library, which escapes it.
#pragma once

#include <fmt/format.h>
#include <gradine/io/drawing.h>
#include <gradine/io/text.h>

#include <pugixml.hpp>

namespace gradine::tasks {

class Element {
 public:
  struct Attribute {
    Attribute(const char* key, std::string text) : name(key), value(std::move(text)) {}
    Attribute(const char* key, double number) : name(key), value(fmt::format("{:.5g}", number)) {}

    const char* name;
    std::string value;
  };

  explicit Element(pugi::xml_node node) : node_(node) {}

  /// Returns the new child.
  Element add(const char* tag, std::initializer_list<Attribute> attributes = {}) const {
    pugi::xml_node child = pugi::xml_node(node_).append_child(tag);
    for (const auto& [name, value] : attributes) child.append_attribute(name) = value.c_str();
    return Element(child);
  }

  /// Appends text, which may be anything.
  Element text(std::string_view words) const {
    pugi::xml_node(node_).append_child(pugi::node_pcdata).set_value(io::printable(words).c_str());
    return *this;
  }

 private:
  pugi::xml_node node_;
};

inline std::string css_colour(std::int64_t label) {
  const auto [red, green, blue] = io::colour_of(label);
  return fmt::format("#{:02x}{:02x}{:02x}", red, green, blue);
}

/// A class's name behind a square of its colour.
inline void add_key(const Element& parent, const std::string& name, std::int64_t label) {
  const Element key = parent.add("span", {{"class", "key"}});
  key.add("i", {{"style", "background:" + css_colour(label)}});
  key.text(name);
}

}  // namespace gradine::tasks
