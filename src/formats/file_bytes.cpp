#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "core/base/errors.h"
#include "formats/lines.h"

namespace cubreed {

ByteSource open_bytes(const std::string& path, std::function<void(double)> progress) {
  const auto size = static_cast<double>(std::ifstream(path, std::ios::ate).tellg());
  gzFile opened = gzopen(path.c_str(), "rb");
  if (opened == nullptr) throw FileError("Opening " + path + " failed.");
  gzbuffer(opened, 1U << 15);
  return [file = std::shared_ptr<gzFile_s>(opened, gzclose), size, progress = std::move(progress),
          has_failed = false](char* to, Index room) mutable -> Index {
    progress(std::min(1.0, static_cast<double>(gzoffset(file.get())) / std::max(size, 1.0)));
    const int count = gzread(file.get(), to, static_cast<unsigned>(room));
    int status = Z_OK;
    gzerror(file.get(), &status);
    // A stream that stops early gives what it has, and is an error only at its end. By then zlib
    // 1.3.2 has forgotten the error.
    has_failed = has_failed || status != Z_OK;
    return count == 0 && has_failed ? -1 : count;
  };
}

}  // namespace cubreed
