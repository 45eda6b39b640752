// The program, as a user runs it.
#pragma once

#include <sys/wait.h>

#include <cmath>

#include "support/pictures.h"
#include "support/testing.h"

namespace test {

struct Outcome {
  int status;
  std::string out;
  std::string err;

  /// A number in the last JSON object of the output.
  double last(const std::string& name) const {
    const std::size_t at = out.find('"' + name + "\":", out.rfind('{'));
    return at == std::string::npos ? NAN : std::stod(out.substr(at + name.size() + 3));
  }
};

inline Result has(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "'" << part << "' is not in: " << text;
}

inline bool has_mpi() { return exists(program().parent_path() / "../lib/libgradine_mpi.so"); }

/// What starts a command on so many ranks of this machine.
inline std::string mpirun(int ranks) {
  // Open MPI keeps memory to the end, which is no leak of ours.
  return "ASAN_OPTIONS=detect_leaks=0 mpirun --allow-run-as-root --oversubscribe "
         "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo "
         "--mca mpi_yield_when_idle 1 -n " +
         std::to_string(ranks);
}

/// Runs in a folder that holds a small data set as IDX files.
class Program : public testing::Test {
 protected:
  Program() { folder.write_quadrants(); }

  /// In the script, "$G" is the program.
  Outcome shell(const std::string& script) const {
    const Folder streams;
    const std::string command = "cd '" + folder.path().string() + "' && G='" + program().string() +
                                "' && (" + script + ") >'" + (streams.path() / "out").string() +
                                "' 2>'" + (streams.path() / "err").string() + "'";
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), contents(streams.path() / "out"),
            contents(streams.path() / "err")};
  }

  /// `before` may set variables, or name a launcher.
  Outcome run(const std::string& arguments, const std::string& before = "") const {
    return shell(before + " \"$G\" " + arguments);
  }

  Result succeeds(const std::string& arguments, const std::string& before = "") const {
    const Outcome outcome = run(arguments, before);
    if (outcome.status == 0) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "exit " << outcome.status << ": " << outcome.err;
  }

  /// The program prints nothing but one line that holds `cause`, and exits with `status`.
  Result refuses(const std::string& arguments, int status, std::string_view cause,
                 const std::string& before = "") const {
    const Outcome outcome = run(arguments, before);
    if (outcome.status == status && outcome.out.empty() &&
        std::ranges::count(outcome.err, '\n') == 1) {
      return has(outcome.err, cause);
    }
    return testing::AssertionFailure()
           << "exit " << outcome.status << ": " << outcome.out << outcome.err;
  }

  std::string file(const std::string& name) const { return contents(folder.path() / name); }

  Folder folder;
};

/// The folder also holds photos/ with three classes, and net.onnx, a network with batch norm for
/// five classes on 3 x 8 x 8.
class FineTuning : public Program {
 protected:
  FineTuning();
};

}  // namespace test
