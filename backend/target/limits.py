"""What vkq asks of every device. Test drivers allow more, so export holds plans to these."""

# Vulkan 1.1 guarantees these.
MAX_BINDING_BYTES = 1 << 27
MAX_BUFFER_BYTES = 1 << 30
MAX_GROUPS = 65_535
MAX_WORKGROUP = 128
MAX_SHARED_BYTES = 16 << 10
MAX_PUSH_WORDS = 32
ALIGNMENT = 256

# Leaves room to move a binding's start back to an aligned element.
USABLE_BINDING_BYTES = MAX_BINDING_BYTES - (16 << 10)
MAX_STORAGE_BUFFERS = 8  # Vulkan guarantees only 4, so the runtime checks at load
MAX_RANK = 16  # ExecuTorch's
MAX_LOOP = 8192  # iterations in one thread; older lavapipe cuts much longer loops short
