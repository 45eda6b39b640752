// The command that writes the network of a checkpoint.
#include "commands.h"
#include "destinations.h"

namespace gradine::cli {

int export_model(const ExportFlags& flags) {
  check_out(flags.out, flags.model, flags.overwrite);
  io::write_onnx(flags.out, io::read_onnx(flags.model));
  return kDone;
}

}  // namespace gradine::cli
