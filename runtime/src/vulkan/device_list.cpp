#include "vulkan/device_list.h"

#include <algorithm>
#include <cctype>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/process.h"
#include "vulkan/created.h"
#include "vulkan/loader.h"
#include "vulkan/vendors.h"

namespace vkq {
namespace {

using schema::DeviceClass;

#if defined(__ANDROID__)
constexpr const char* kAdvice = "vkq needs a phone with Vulkan 1.1, as most have since Android 10";
#elif defined(__APPLE__)
constexpr const char* kAdvice = "Install the Vulkan SDK, or conda-forge's mesa-kosmickrisp";
#else
constexpr const char* kAdvice =
    "Install your GPU's Vulkan driver, or Mesa's lavapipe to run on the CPU";
#endif

PFN_vkGetInstanceProcAddr open_loader() {
  watch_for_fork();
  if (const PFN_vkGetInstanceProcAddr entry = vulkan_entry_point()) {
    return entry;
  }
  fail(Cause::NoDevice, "no Vulkan driver: the loader ", kLoaderNames[0], " is missing. ", kAdvice);
}

vk::raii::Instance create_instance(const vk::raii::Context& context) {
  const vk::ApplicationInfo application(nullptr, 0, "vkq", 0, VK_API_VERSION_1_1);
  vk::InstanceCreateInfo instance({}, &application);
  // Without this, the loader hides drivers that are not quite conformant, such as MoltenVK.
  const char* const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (offers(context.enumerateInstanceExtensionProperties(), portability)) {
    instance.setFlags(vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR);
    instance.setPEnabledExtensionNames(portability);
  }
  try {
    return created(vk::raii::Instance(context, instance), "instance");
  } catch (const vk::IncompatibleDriverError&) {
    fail(Cause::NoDevice, "no Vulkan driver was found. ", kAdvice);
  }
}

DeviceClass classify(const vk::PhysicalDeviceProperties& properties) {
  const vk::PhysicalDeviceType type = properties.deviceType;
  if (type == vk::PhysicalDeviceType::eCpu) {
    return DeviceClass::Software;
  }
  switch (properties.vendorID) {
    case vendor::kQualcomm:
      return DeviceClass::Adreno;
    case vendor::kArm:
      return DeviceClass::Mali;
    case vendor::kAmd:
    case vendor::kNvidia:
    case vendor::kIntel:
    case vendor::kApple:
    case vendor::kMesa:  // as its driver for Apple's GPUs calls itself
      return type == vk::PhysicalDeviceType::eIntegratedGpu ? DeviceClass::Integrated
                                                            : DeviceClass::Desktop;
    default:
      return type == vk::PhysicalDeviceType::eDiscreteGpu ? DeviceClass::Desktop
                                                          : DeviceClass::Mobile;
  }
}

vk::PhysicalDeviceDriverProperties driver_of(const vk::raii::PhysicalDevice& physical,
                                             const Extensions& extensions) {
  if (offers(extensions, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
    return properties_of<vk::PhysicalDeviceDriverProperties>(physical);
  }
  return {};
}

bool accelerates_mixed_dot(const vk::raii::PhysicalDevice& physical, const Extensions& extensions) {
  return offers(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) &&
         properties_of<vk::PhysicalDeviceShaderIntegerDotProductProperties>(physical)
                 .integerDotProduct4x8BitPackedMixedSignednessAccelerated == VK_TRUE;
}

std::string describe(const DeviceInfo& device) {
  const std::string text =
      join(device.properties.deviceName.data(), device.driver.empty() ? "" : ", ", device.driver);
  if (device.device_class == DeviceClass::Software) {
    return text + " [software driver on the CPU, not a GPU]";
  }
  const bool mobile = broad_class(device.device_class) == DeviceClass::Mobile;
  return text + (mobile ? " [mobile GPU]" : " [desktop GPU]");
}

std::optional<DeviceInfo> inspect(const vk::raii::PhysicalDevice& physical) {
  const vk::PhysicalDeviceProperties properties = physical.getProperties();
  const auto families = physical.getQueueFamilyProperties();
  const auto compute = std::find_if(families.begin(), families.end(), [](const auto& family) {
    return static_cast<bool>(family.queueFlags & vk::QueueFlagBits::eCompute);
  });
  if (properties.apiVersion < VK_API_VERSION_1_1 || compute == families.end()) {
    return std::nullopt;
  }
  const Extensions extensions = physical.enumerateDeviceExtensionProperties();
  const vk::PhysicalDeviceDriverProperties driver = driver_of(physical, extensions);
  const Quirks quirks({properties, driver.driverID, accelerates_mixed_dot(physical, extensions)});
  DeviceInfo device{
      physical,
      properties,
      physical.getMemoryProperties(),
      static_cast<uint32_t>(compute - families.begin()),
      classify(properties),
      quirks,
      find_capabilities(physical, extensions, quirks),
      quirks.has(Quirk::NoTimestamps) ? 0 : compute->timestampValidBits,
      driver.driverInfo[0] == '\0' ? driver.driverName.data() : driver.driverInfo.data(),
      {}};
  device.description = describe(device);
  return device;
}

struct Loader {
  vk::raii::Context context{open_loader()};
  vk::raii::Instance instance = create_instance(context);
  std::vector<DeviceInfo> devices;
};

std::unique_ptr<Loader> start_loader() {
  auto loader = std::make_unique<Loader>();
  try {
    for (const auto& physical : loader->instance.enumeratePhysicalDevices()) {
      if (auto device = *physical ? inspect(physical) : std::nullopt) {
        loader->devices.push_back(std::move(*device));
      }
    }
  } catch (const vk::InitializationFailedError&) {
    loader->devices.clear();  // how the loader says that its drivers found no hardware
  }
  if (loader->devices.empty()) {
    fail(Cause::NoDevice, "no Vulkan driver offers a Vulkan 1.1 compute device. ", kAdvice);
  }
  return loader;
}

int preference(const DeviceInfo& device) {
  switch (device.properties.deviceType) {
    case vk::PhysicalDeviceType::eDiscreteGpu:
      return 3;
    case vk::PhysicalDeviceType::eIntegratedGpu:
      return 2;
    case vk::PhysicalDeviceType::eCpu:
      return 0;
    default:
      return 1;
  }
}

std::string lower_case(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(),
                 [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return text;
}

bool matches(const DeviceInfo& device, size_t index, const std::string& wanted) {
  if (wanted.size() <= 2 && wanted.find_first_not_of("0123456789") == std::string::npos) {
    return wanted.empty() || std::stoul(wanted) == index;
  }
  // Mesa's software driver is known as lavapipe but calls its device llvmpipe.
  const std::string name = wanted == "lavapipe" ? "llvmpipe" : wanted;
  const std::string description = lower_case(device.description);
  return description.substr(0, description.rfind(" [")).find(name) != std::string::npos;
}

}  // namespace

DeviceClass broad_class(DeviceClass device_class) {
  if (device_class == DeviceClass::Adreno || device_class == DeviceClass::Mali) {
    return DeviceClass::Mobile;
  }
  return device_class == DeviceClass::Integrated ? DeviceClass::Desktop : device_class;
}

const std::vector<DeviceInfo>& device_list() {
  refuse_forked_child();
  // Never destroyed: methods may outlive static destructors, and drivers may not survive them.
  static const Loader* const loader = start_loader().release();
  return loader->devices;
}

std::string describe_devices() {
  std::string lines;
  for (size_t i = 0; i < device_list().size(); ++i) {
    lines += join(i == 0 ? "" : "\n", i, ": ", device_list()[i].description);
  }
  return lines;
}

const DeviceInfo& select_device(const std::string& wanted) {
  const DeviceInfo* best = nullptr;
  for (size_t i = 0; i < device_list().size(); ++i) {
    const DeviceInfo& device = device_list()[i];
    if (matches(device, i, lower_case(wanted)) &&
        (best == nullptr || preference(device) > preference(*best))) {
      best = &device;
    }
  }
  if (best == nullptr) {
    fail(Cause::NoDevice, "no Vulkan device matches '", wanted,
         "' (the device option or VKQ_DEVICE). The devices are:\n", describe_devices());
  }
  return *best;
}

}  // namespace vkq
