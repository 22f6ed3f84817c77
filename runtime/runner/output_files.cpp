#include "output_files.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <list>
#include <random>
#include <stdexcept>
#include <system_error>

#include "array.h"

namespace vkq::runner {
namespace {

namespace fs = std::filesystem;

// Follows links, also to a file that does not exist yet.
fs::path real_path(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path); ++i) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::weakly_canonical(fs::absolute(path));
}

// /dev/stdout is a stream even if the shell has sent it to a file.
bool is_stream(const std::string& path) {
  return path.rfind("/dev/std", 0) == 0 || path.rfind("/dev/fd/", 0) == 0 || fs::is_other(path);
}

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code missing;
  return fs::equivalent(first, second, missing) || real_path(first) == real_path(second);
}

bool holds_at(const std::string& path, std::streamoff offset, std::string_view text) {
  std::string found(text.size(), '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(offset).read(found.data(), static_cast<std::streamsize>(found.size()));
  return found == text;
}

// Raw elements can be any bytes, so this goes by what a model looks like.
bool is_model(const std::string& path) {
  const std::string extension = extension_of(real_path(path).string());
  return extension == ".pte" || extension == ".ptd" || holds_at(path, 4, "ET12") ||
         holds_at(path, 4, "FT01") || holds_at(path, 0, "GGUF") || holds_at(path, 0, "PK\x03\x04");
}

// Whether the file may be one that an earlier run wrote for this flag.
bool is_replaceable(const std::string& flag, const std::string& path) {
  if (flag == "--trace") {
    return holds_at(path, 0, "{\"traceEvents\"");
  }
  return flag == "--etdump" ? holds_at(path, 8, "ED00") : !is_model(path);
}

void check_output(const std::string& flag, const std::string& path,
                  std::vector<std::string>& taken) {
  if (path.empty() || is_stream(path)) {
    return;
  }
  const auto is_it = [&](const std::string& each) {
    return !each.empty() && is_same_file(path, each);
  };
  if (std::any_of(taken.begin(), taken.end(), is_it)) {
    throw std::runtime_error(path + ": would overwrite a file that this command uses");
  }
  if (fs::is_directory(path) || !fs::is_directory(real_path(path).parent_path())) {
    throw std::runtime_error(path + ": cannot be written: it is a folder, or its own is missing");
  }
  if (fs::exists(path) && fs::file_size(path) > 0 && !is_replaceable(flag, path)) {
    throw std::runtime_error(path + ": would overwrite a file that " + flag + " did not write");
  }
  if (fs::exists(path) && !std::ofstream(path, std::ios::app)) {
    throw std::runtime_error(path + ": is write-protected");
  }
  taken.push_back(path);
}

void write_bytes(const fs::path& path, const std::string& contents, const char* mode) {
  std::FILE* file = std::fopen(path.string().c_str(), mode);
  if (file == nullptr) {
    throw std::system_error(errno, std::generic_category());
  }
  const bool is_whole = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  if (std::fclose(file) != 0 || !is_whole) {
    throw std::system_error(errno, std::generic_category());
  }
}

// A new file under a hidden name beside its target. It is deleted unless it is committed.
class StagedFile {
 public:
  explicit StagedFile(const std::string& path)
      : target_(real_path(path)),
        path_(target_.parent_path() / (".vkq-run-" + std::to_string(std::random_device()()))) {}
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() {
    std::error_code committed;
    fs::remove(path_, committed);
  }

  void write(const std::string& contents) const {
    write_bytes(path_, contents, "wbx");
    if (fs::exists(target_)) {
      std::error_code has_no_modes;  // as on a phone's shared storage
      fs::permissions(path_, fs::status(target_).permissions(), has_no_modes);
    }
  }
  void commit() const { fs::rename(path_, target_); }

 private:
  fs::path target_;
  fs::path path_;
};

std::atomic<int> held_signal{0};

// While it lives, a signal that would end the process waits, so that no staged file stays behind.
class HeldSignals {
 public:
  HeldSignals() {
#ifdef _WIN32
    const auto numbers = {SIGINT, SIGTERM};
#else
    const auto numbers = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
#endif
    for (const int number : numbers) {
      handlers_.emplace_back(number, std::signal(number, [](int each) { held_signal = each; }));
    }
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    for (const auto& [number, handler] : handlers_) {
      std::signal(number, handler);
    }
    if (held_signal != 0) {
      std::raise(held_signal);
    }
  }

 private:
  std::vector<std::pair<int, void (*)(int)>> handlers_;
};

template <typename Work>
void naming(const std::string& path, const Work& work) {
  try {
    work();
  } catch (const std::system_error& error) {
    throw std::runtime_error(path + ": cannot be written: " + error.code().message());
  }
}

}  // namespace

void check_output_paths(const CommandLine& line) {
  std::vector<std::string> taken{line.program, line.data};
  taken.insert(taken.end(), line.inputs.begin(), line.inputs.end());
  taken.insert(taken.end(), line.expected.begin(), line.expected.end());
  for (const std::string& path : line.outputs) {
    check_output("--output", path, taken);
  }
  check_output("--trace", line.trace, taken);
  check_output("--etdump", line.etdump, taken);
}

void write_together(const std::vector<OutputFile>& files) {
  // Streams come first, since one may block, and a signal must then still end the process.
  for (const OutputFile& file : files) {
    if (is_stream(file.path)) {
      naming(file.path, [&] { write_bytes(file.path, file.contents, "ab"); });
    }
  }
  const HeldSignals held;
  std::list<StagedFile> staged;
  for (const OutputFile& file : files) {
    if (!is_stream(file.path)) {
      naming(file.path, [&] { staged.emplace_back(file.path).write(file.contents); });
    }
  }
  for (const StagedFile& file : staged) {
    file.commit();
  }
}

}  // namespace vkq::runner
