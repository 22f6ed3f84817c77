"""Makes a built kernel wrong on purpose, by swapping one SPIR-V instruction for another."""

import struct
from dataclasses import replace

from vkq.backend.codegen import spirv
from vkq.backend.serialization import writer

FLOAT_ADD, FLOAT_SUBTRACT, FLOAT_MULTIPLY, FLOAT_DIVIDE = 129, 131, 133, 136


def spoil(monkeypatch, name, old_opcode, new_opcode):
    write_kernel = writer._Writer._kernel

    def spoiled(self, kernel):
        if kernel.name != name:
            return write_kernel(self, kernel)
        words = list(struct.unpack(f"<{len(kernel.code) // 4}I", kernel.code))
        at = len(spirv.Header._fields)
        while at < len(words):
            if words[at] & 0xFFFF == old_opcode:
                words[at] += new_opcode - old_opcode
            at += words[at] >> 16
        code = struct.pack(f"<{len(words)}I", *words)
        assert code != kernel.code
        self._specializations[code] = self._specializations[kernel.code]
        return write_kernel(self, replace(kernel, code=code))

    monkeypatch.setattr(writer._Writer, "_kernel", spoiled)
