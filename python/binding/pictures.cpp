// Pictures, and folders of them.
#include <gradine/io/images.h>
#include <gradine/io/text.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "binding.h"

namespace gradine::python {
namespace {

using std::filesystem::path;
using Reals = std::vector<double>;
/// The members of a `Preprocessing`.
using Steps = std::tuple<Integers, std::string, Reals, Reals>;
using Images = std::vector<std::tuple<path, std::int64_t>>;
using Entries = std::map<std::string, std::string>;

io::Preprocessing to_preprocessing(const Steps& steps) {
  const auto& [shape, fit, mean, deviation] = steps;
  if (fit != "crop" && fit != "stretch") {
    throw InvalidArgument("fit is '" + fit + "', expected crop or stretch");
  }
  return {Dims(shape), fit == "crop" ? io::Fit::crop : io::Fit::stretch, mean, deviation};
}

std::optional<std::tuple<std::vector<std::string>, Steps>> task_in(const Entries& metadata) {
  const std::optional<io::ImageTask> task = io::stored_task(metadata);
  if (!task) return {};
  const auto& [shape, fit, mean, deviation] = task->preprocessing;
  return std::tuple(task->classes,
                    Steps(Integers(shape.begin(), shape.end()),
                          fit == io::Fit::crop ? "crop" : "stretch", mean, deviation));
}

Images to_images(const std::vector<io::SurveyedImage>& list) {
  Images images;
  for (const io::SurveyedImage& image : list) images.emplace_back(image.file, image.label);
  return images;
}

auto survey(const path& folder, double validation_share, std::uint64_t seed, int threads) {
  const io::FolderSurvey found = io::survey_image_folder(
      folder,
      {.validation_share = validation_share, .seed = seed, .context = {.threads = threads}});
  std::vector<std::string> notes = found.notes;
  for (const io::SkippedImage& image : found.skipped) notes.push_back(io::printable(image.message));
  return std::tuple(found.classes, to_images(found.train), to_images(found.validation), notes);
}

void make_dataset(Dataset* self, const Images& images, const Steps& steps, double flip,
                  double crop) {
  std::vector<io::LabelledImage> list;
  for (const auto& [file, label] : images) list.push_back({file, label});
  new (self) Dataset(io::image_dataset(std::move(list), 0, to_preprocessing(steps), {flip, crop}));
}

std::int64_t load_example(const Dataset& data, std::int64_t index,
                          std::optional<std::uint64_t> seed,
                          const nb::ndarray<float, nb::c_contig, nb::device::cpu>& example) {
  const std::span values(example.data(), example.size());
  const WithoutGil release;
  return seed ? data.load_varied(index, *seed, values) : data.load(index, values);
}

}  // namespace

void bind_pictures(nb::module_& module) {
  const auto released = nb::call_guard<WithoutGil>();
  module.def(
      "read_image",
      [](const path& file, const Steps& steps) {
        return io::read_image(file, to_preprocessing(steps));
      },
      released);
  module.def("list_images", [](const path& folder) { return io::list_images(folder); }, released);
  module.def("survey_image_folder", &survey, released);
  nb::class_<Dataset>(module, "ImageDataset", "Pictures that are decoded as they are needed.")
      .def("__init__", &make_dataset, "images"_a, "preprocessing"_a, "flip"_a, "crop"_a)
      .def("load", &load_example, "index"_a, "seed"_a.none(), "example"_a.noconvert());
  module.def("task_entries", [](const std::vector<std::string>& classes, const Steps& steps) {
    Entries entries;
    io::store_task({classes, to_preprocessing(steps)}, entries);
    return entries;
  });
  module.def("stored_task", &task_in);
}

}  // namespace gradine::python
