// One HTTP request, through libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace gradine::io::hub {

struct Response {
  long status = 0;
  std::string content_type;
  /// The hub's `X-Repo-Commit`, from any answer on the way.
  std::string commit;
  /// Of the body, or 0 if the server does not tell.
  std::uint64_t length = 0;
};

/// Is given each next part of a body whose status is 200.
using Receiver = std::function<void(const Response& response, std::string_view part)>;

/// Follows redirects, and sends the token, unless it is empty, to the first host alone. Throws
/// `FileError` if no whole answer comes, and whatever `receive` throws.
Response http_get(const std::string& url, const std::string& token, const Receiver& receive);

}  // namespace gradine::io::hub
