// Where results are written, so that writing loses nothing: neither a file nor the result.
#pragma once

#include <functional>
#include <string>

namespace gradine::tasks {

/// Throws if `out` cannot be written, or, unless `overwrite`, if it would replace the file `model`
/// or anything but an ONNX file.
void check_out(const std::string& out, const std::string& model, bool overwrite);

/// Throws if `report` cannot be written, or would replace anything but a page.
void check_report(const std::string& report);

/// `wanted`, or that with a number before its ending, whichever is not there yet.
std::string unused_name(const std::string& wanted);

/// Calls `write(file)`. If that fails, it keeps the result under another name, in the working
/// folder or else in the temporary one, and throws a `FileError` that says where.
void write_or_rescue(const std::string& file, const std::function<void(const std::string&)>& write);

}  // namespace gradine::tasks
