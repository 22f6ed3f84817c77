"""What every Vulkan 1.1 device offers. Test drivers allow more, so export holds plans to these."""

MAX_BINDING_BYTES = 1 << 27
MAX_BUFFER_BYTES = 1 << 30
MAX_GROUPS = 65_535
MAX_WORKGROUP = 128
MAX_SHARED_BYTES = 16 << 10
MAX_PUSH_WORDS = 32
MAX_STORAGE_BUFFERS = 8  # the standard promises 4; the runtime checks at load
MAX_RANK = 16  # ExecuTorch's
ALIGNMENT = 256
MAX_LOOP = 8192  # iterations in one thread; lavapipe silently cuts much longer loops short
