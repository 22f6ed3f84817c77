"""python -m tools.readers: writes each schema's C++ reader, so that a build needs no flatc."""

import re
import subprocess
import tempfile
from pathlib import Path

from tools.workspace import ROOT
from vkq._format.flatc import flatc_path

SCHEMAS = [ROOT / "backend/serialization/plan.fbs", ROOT / "runtime/src/program/pte.fbs"]

_UNWANTED = [
    r"^// automatically generated.*?\n\n+",
    # The readers use only what FlatBuffers has had since version 2.0.8.
    r"^// Ensure the included flatbuffers\.h.*?\);\n\n",
    # The runtime writes no FlatBuffer.
    r"^struct \w+Builder \{.*?^\};\n\n",
    r"^struct \w+Builder;\n",
    r"^  typedef \w+Builder Builder;\n",
    r"^inline ::flatbuffers::Offset<\w+> Create\w+\(.*?^\}\n\n",
    r"^inline void Finish\w+\(.*?^\}\n\n",
    r"^inline [^\n]*(?:EnumValues|EnumName|SizePrefixed)\w*\(.*?^\}\n\n",
]


def reader_path(schema: Path) -> Path:
    return ROOT / "runtime" / "generated" / f"{schema.stem}_generated.h"


def reader_for(schema: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([flatc_path(), "--cpp", "--scoped-enums", "-o", folder, schema], check=True)
        text = Path(folder, reader_path(schema).name).read_text()
    for pattern in _UNWANTED:
        text = re.sub(pattern, "", text, flags=re.MULTILINE | re.DOTALL)
    return f"// Generated from {schema.relative_to(ROOT)} by python -m tools.readers.\n\n{text}"


if __name__ == "__main__":
    for each in SCHEMAS:
        reader_path(each).write_text(reader_for(each))
