#include "io/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <memory>

#include "io/file.h"
#include "platform/library.h"

namespace gradine::io::hub {
namespace {

/// It is loaded at the first download, since it brings thirty libraries that nothing else needs.
template <class Function>
Function* from_curl(const char* name) {
  return reinterpret_cast<Function*>(platform::load_symbol("libcurl.so.4", name));
}

class Request {
 public:
  explicit Request(const Receiver& receive) : receive_(receive) {}

  Response perform(const std::string& url, const std::string& token) {
    constexpr long kPatienceSeconds = 60;
    std::array<char, CURL_ERROR_SIZE> reason{};
    const auto set = from_curl<decltype(curl_easy_setopt)>("curl_easy_setopt");
    CURL* const handle = handle_.get();
    set(handle, CURLOPT_URL, url.c_str());
    set(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    set(handle, CURLOPT_USERAGENT, "gradine");
    set(handle, CURLOPT_FOLLOWLOCATION, 1L);
    set(handle, CURLOPT_MAXREDIRS, 10L);
    set(handle, CURLOPT_NOSIGNAL, 1L);
    set(handle, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(handle, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(handle, CURLOPT_ERRORBUFFER, reason.data());
    set(handle, CURLOPT_WRITEFUNCTION, &Request::take);
    set(handle, CURLOPT_WRITEDATA, this);
    if (!token.empty()) {
      set(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(handle, CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    const CURLcode code = from_curl<decltype(curl_easy_perform)>("curl_easy_perform")(handle);
    if (failure_) std::rethrow_exception(failure_);
    if (code != CURLE_OK) fail(url, "cannot be fetched: {}", excerpt(reason.data(), 300));
    return response();
  }

 private:
  /// No exception may pass through libcurl.
  static std::size_t take(char* data, std::size_t /*one*/, std::size_t size, void* erased) {
    Request& self = *static_cast<Request*>(erased);
    try {
      if (self.seen_.status == 0) self.seen_ = self.response();
      if (self.seen_.status != 200) return size;
      self.receive_(self.seen_, {data, size});
      return size;
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  Response response() const {
    const auto get = from_curl<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
    Response response;
    const char* type = nullptr;
    curl_off_t length = 0;
    long redirects = 0;
    get(handle_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    get(handle_.get(), CURLINFO_CONTENT_TYPE, &type);
    get(handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    get(handle_.get(), CURLINFO_REDIRECT_COUNT, &redirects);
    if (type != nullptr) response.content_type = type;
    if (length > 0) response.length = length;
    const auto find = from_curl<decltype(curl_easy_header)>("curl_easy_header");
    for (int answer = 0; answer <= redirects && response.commit.empty(); ++answer) {
      curl_header* header = nullptr;
      if (find(handle_.get(), "X-Repo-Commit", 0, CURLH_HEADER, answer, &header) == CURLHE_OK) {
        response.commit = header->value;
      }
    }
    return response;
  }

  const Receiver& receive_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{
      from_curl<decltype(curl_easy_init)>("curl_easy_init")(),
      from_curl<decltype(curl_easy_cleanup)>("curl_easy_cleanup")};
  Response seen_;
  std::exception_ptr failure_;
};

}  // namespace

Response http_get(const std::string& url, const std::string& token, const Receiver& receive) {
  return Request(receive).perform(url, token);
}

}  // namespace gradine::io::hub
