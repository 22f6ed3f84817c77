// What the programs share. They run the model of test_sanitized.py.
#pragma once

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <vkq/vkq.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

inline void require(bool holds, const std::string& claim) {
  if (!holds) {
    std::cout << "FAILED: " << claim << " (last error: " << vkq_last_error() << ")" << std::endl;
    std::_Exit(1);
  }
}

inline void set_option(const char* key, const char* value) {
  executorch::runtime::BackendOption option;
  std::array<char, executorch::runtime::kMaxOptionValueLength> letters{};
  std::snprintf(option.key, sizeof(option.key), "%s", key);
  std::snprintf(letters.data(), letters.size(), "%s", value);
  option.value = letters;
  require(
      executorch::runtime::set_option("VkqBackend", {&option, 1}) == executorch::runtime::Error::Ok,
      "an option is set");
}

// A call that succeeds must be right: the model gives 3 * x + 1.
inline executorch::runtime::Error call(executorch::extension::Module& module, int rows, float x) {
  const auto outputs = module.forward(executorch::extension::full({rows, 8}, x));
  if (outputs.ok()) {
    const auto result = outputs->at(0).toTensor();
    const auto* values = result.const_data_ptr<float>();
    require(result.numel() == rows * 8L && std::all_of(values, values + result.numel(),
                                                       [&](float y) { return y == (3 * x) + 1; }),
            "the answer is right");
  }
  return outputs.error();
}

// `forward` counts its calls from 5, in a buffer that it shares with the method `count`.
inline executorch::runtime::Error count_afresh(executorch::extension::Module& module) {
  const vkq::FreshState fresh;
  if (const auto error = call(module, 2, 1); error != executorch::runtime::Error::Ok) {
    return error;
  }
  const auto outputs = module.execute("count", executorch::extension::zeros({1}));
  require(!outputs.ok() || *outputs->at(0).toTensor().const_data_ptr<float>() == 6,
          "the state was reset once, and is shared");
  return outputs.error();
}
