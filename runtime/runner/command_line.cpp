#include "command_line.h"

#include <charconv>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "array.h"

namespace vkq::runner {

const char* const kUsage = R"(usage: vkq-run MODEL.pte [options]

Runs a method of an ExecuTorch program, with its vkq delegates on Vulkan.

  --input FILE        the next input: a .npy file, a raw file, or a scalar's value
  --fill-inputs       make up the other inputs, at their largest shapes: random floats, zero integers;
                      for a decoder, also its positions and the calls that come before
  --output FILE       write the next output, as .npy or raw
  --expect FILE       compare the next output with this file
  --atol X            absolute tolerance of --expect (default 0)
  --rtol X            relative tolerance of --expect (default 0)
  --repeat N          time N more calls
  --tune              check and time each step's kernels on these inputs, and keep the fastest
  --choices           list the kernels that each step runs
  --trace FILE        write each dispatch's time in a trace that Perfetto opens
  --etdump FILE       write the same events for ExecuTorch's Inspector
  --json              report as JSON
  --method NAME       the method to run (default forward)
  --data FILE         the program's .ptd file, if its weights are in one
  --device DEVICE     an index or part of a name (default $VKQ_DEVICE, then the best GPU)
  --option KEY=VALUE  a runtime option, such as tuning=mobile or pipeline_cache=FOLDER
  --executorch        run it with ExecuTorch even if vkq alone can
  --list-methods      verify the file, list its methods and exit
  --list-devices      list the Vulkan devices and exit
  --describe-devices  list them with the fast paths that each gets, and exit
  --help              show this text and exit

Exit status: 0 on success, 1 if an output differs, 2 on any other error.
)";

namespace {

// Any other name is taken for raw bytes, but these would pass for a file that they are not.
std::string array_path(const std::string& flag, const std::string& path) {
  const std::set<std::string> foreign = {".npz", ".pt",  ".pth",  ".safetensors", ".pkl", ".h5",
                                         ".mat", ".csv", ".json", ".png",         ".jpg", ".jpeg"};
  const std::string extension = extension_of(path);
  if (foreign.count(extension) > 0) {
    throw std::runtime_error(flag + " takes a .npy file or a raw one, not the " + extension +
                             " format: " + path);
  }
  return path;
}

void set_option(CommandLine& line, const std::string& flag, const std::string* given) {
  const auto value = [&]() -> const std::string& {
    if (given == nullptr) {
      throw std::runtime_error(flag + " needs a value");
    }
    return *given;
  };
  if (flag == "--input") {
    line.inputs.push_back(array_path(flag, value()));
  } else if (flag == "--output") {
    line.outputs.push_back(array_path(flag, value()));
  } else if (flag == "--expect") {
    line.expected.push_back(array_path(flag, value()));
  } else if (flag == "--atol") {
    line.atol = parse_number(value(), flag);
  } else if (flag == "--rtol") {
    line.rtol = parse_number(value(), flag);
  } else if (flag == "--repeat") {
    line.repeat = parse_integer(value(), flag);
  } else if (flag == "--method") {
    line.method = value();
  } else if (flag == "--device") {
    line.options["device"] = value();
  } else if (flag == "--option") {
    const size_t equals = value().find('=');
    if (equals == std::string::npos) {
      throw std::runtime_error("--option needs KEY=VALUE, not '" + value() + "'");
    }
    line.options[value().substr(0, equals)] = value().substr(equals + 1);
  } else if (flag == "--data") {
    line.data = value();
  } else if (flag == "--trace") {
    line.trace = value();
  } else if (flag == "--etdump") {
    line.etdump = value();
  } else {
    throw std::runtime_error("unknown option " + flag + "; see --help");
  }
  if (!(line.atol >= 0 && line.rtol >= 0 && line.repeat >= 0)) {
    throw std::runtime_error(flag + " must not be negative");
  }
}

}  // namespace

double parse_number(const std::string& text, const std::string& what) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') {
    throw std::runtime_error(what + " must be a number, not '" + text + "'");
  }
  return value;
}

int64_t parse_integer(const std::string& text, const std::string& what) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw std::runtime_error(what + " must be a whole number, not '" + text + "'");
  }
  return value;
}

CommandLine parse_command_line(const std::vector<std::string>& words) {
  CommandLine line;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--help" || word == "-h") {
      line.help = true;
    } else if (word == "--list-devices") {
      line.list_devices = true;
    } else if (word == "--list-methods") {
      line.list_methods = true;
    } else if (word == "--describe-devices") {
      line.describe_devices = true;
    } else if (word == "--fill-inputs") {
      line.fill_inputs = true;
    } else if (word == "--tune") {
      line.tune = true;
      line.options["tune"] = "again";
    } else if (word == "--choices") {
      line.choices = true;
    } else if (word == "--executorch") {
      line.executorch = true;
    } else if (word == "--json") {
      line.json = true;
    } else if (word.rfind('-', 0) != 0) {
      if (!line.program.empty()) {
        throw std::runtime_error("unexpected argument " + word + "; see --help");
      }
      line.program = word;
    } else if (const size_t equals = word.find('='); equals != std::string::npos) {
      const std::string value = word.substr(equals + 1);
      set_option(line, word.substr(0, equals), &value);
    } else {
      ++i;
      set_option(line, word, i < words.size() ? &words[i] : nullptr);
    }
  }
  if (line.program.empty() && !line.help && !line.list_devices && !line.describe_devices) {
    throw std::runtime_error("no .pte file given; see --help");
  }
  return line;
}

}  // namespace vkq::runner
