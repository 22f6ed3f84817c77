#include "program/system_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#undef MemoryBarrier  // it is also a type of Vulkan

#include <filesystem>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace vkq {
namespace {

std::string errno_text() {
  return errno == ENOENT ? "no such file" : std::generic_category().message(errno);
}

int opened(int descriptor, const std::string& name) {
  if (descriptor < 0) {
    const std::string cause = errno_text();
    fail(Cause::BadArgument, name, ": ", cause);
  }
  return descriptor;
}

[[noreturn]] void refuse_irregular_file() {
  fail(Cause::BadArgument, "it is no regular file, but a folder, a pipe or a device");
}

}  // namespace

#ifdef _WIN32

int open_file(const std::string& path) {
  const int flags = _O_RDONLY | _O_BINARY | _O_NOINHERIT;
  return opened(_wopen(std::filesystem::u8path(path).c_str(), flags), path);
}

int duplicate_file(int descriptor) {
  const std::string name = join("the descriptor ", descriptor);
  errno = EBADF;
  return opened(descriptor < 0 ? -1 : _dup(descriptor), name);
}

void close_file(int descriptor) { _close(descriptor); }

uint64_t size_of_file(int descriptor) {
  struct _stat64 status{};
  if (_fstat64(descriptor, &status) != 0 || (status.st_mode & _S_IFMT) != _S_IFREG) {
    refuse_irregular_file();
  }
  return static_cast<uint64_t>(status.st_size);
}

Mapping::Mapping(int descriptor, uint64_t offset, size_t size) : address_(nullptr), size_(size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  if (const HANDLE whole = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr)) {
    address_ = MapViewOfFile(whole, FILE_MAP_READ, static_cast<DWORD>(offset >> 32U),
                             static_cast<DWORD>(offset), size);
    CloseHandle(whole);
  }
  if (address_ == nullptr) {
    fail(Cause::BadArgument, "the file cannot be mapped: Windows error ", GetLastError());
  }
}

Mapping::~Mapping() { UnmapViewOfFile(address_); }

#else

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
int open_file(const std::string& path) {
  return opened(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
}

int duplicate_file(int descriptor) {
  const std::string name = join("the descriptor ", descriptor);
  return opened(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), name);
}

void close_file(int descriptor) { close(descriptor); }

uint64_t size_of_file(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    refuse_irregular_file();
  }
  return static_cast<uint64_t>(status.st_size);
}

Mapping::Mapping(int descriptor, uint64_t offset, size_t size)
    : address_(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset))),
      size_(size) {
  if (address_ == MAP_FAILED) {
    const Cause cause = errno == ENOMEM ? Cause::Memory : Cause::BadArgument;
    fail(cause, "the file cannot be mapped: ", errno_text());
  }
}

Mapping::~Mapping() { munmap(address_, size_); }

#endif

}  // namespace vkq
