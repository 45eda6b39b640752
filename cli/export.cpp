// The command that writes the network of a checkpoint, or a pretrained one.
#include "commands.h"
#include "destinations.h"
#include "network.h"

namespace gradine::cli {

int export_model(const ExportFlags& flags) {
  check_out(flags.out, flags.model, flags.overwrite);
  io::write_onnx(flags.out, open_model(flags.model));
  return kDone;
}

}  // namespace gradine::cli
