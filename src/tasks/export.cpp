// The command that writes the network of a checkpoint, or a pretrained one.
#include "tasks/destinations.h"
#include "tasks/flag_values.h"
#include "tasks/models/network.h"

namespace gradine::tasks {

void export_model(const ExportFlags& flags, const Listener& listener) {
  check_values(flags);
  check_out(flags.out, flags.model, flags.overwrite);
  io::write_onnx(flags.out, open_model(flags.model, {}, listener));
}

}  // namespace gradine::tasks
