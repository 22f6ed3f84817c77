"""Reads each compiler's disassembly into instructions, with their costs and their branches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass
class Instruction:
    slots: int = 1  # to issue it, with its repeats and the delays that follow it
    loads: bool = False  # from a buffer or an image
    shared: bool = False  # loads from shared memory
    spills: bool = False  # stores or loads a spilled register
    waits: bool = False  # for a load or at a barrier; only the phones' dialects tell
    target: str | int | None = None  # of a branch: a label, or the index of an instruction
    falls_through: bool = True
    labels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dialect:
    section: str  # the start of the name under which the driver gives the code
    read: Callable[[list[str]], Iterator[Instruction]]


def _has(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _label(name: str) -> Instruction:
    return Instruction(slots=0, labels=[name])


def _adreno(lines: list[str]) -> Iterator[Instruction]:
    """(sy)(nop2) mad.f32 r0.x, ...    The preamble runs once for a whole dispatch, and is free."""
    in_preamble = False
    for line in lines:
        if line.endswith(":") and not line.startswith(";"):
            yield _label(line[:-1])
        elif found := re.match(r"((?:\(\w+\)\s?)*)([a-z][\w.]*)(.*)", line):
            flags, operation, operands = found.groups()
            in_preamble = operation == "shps" or (in_preamble and operation != "shpe")
            extra = sum(int(count) for count in re.findall(r"\((?:rpt|nop)(\d)\)", flags))
            yield Instruction(
                slots=0 if in_preamble else 1 + extra,
                loads=_has("^(isam|sam|ldib|ldg|ldc)", operation) and not in_preamble,
                shared=operation.startswith("ldl"),
                spills=_has("^(ldp|stp)", operation),
                waits=("(sy)" in flags or operation.startswith("bar")) and not in_preamble,
                target=_first(r"#(l\d+)", operands),
                falls_through=operation != "jump",
            )


def _mali(lines: list[str]) -> Iterator[Instruction]:
    """FMA.f32 r0, ...    A branch counts from the instruction after it."""
    matches = (re.match(r"\s*(?:(?:[0-9a-f]{2} ){8}\s*)?([A-Z]\w+)(.*)", line) for line in lines)
    for index, found in enumerate(filter(None, matches)):
        operation, rest = found.groups()
        offset = _first(r"offset:(-?\d+)", rest) if operation == "BRANCHZ" else None
        spills = operation in ("LOAD", "STORE") and "thread_local_pointer" in rest
        yield Instruction(
            loads=_has("^(LD_|TEX)", operation),
            shared=operation == "LOAD" and not spills,
            spills=spills,
            waits=_has(r"\.wait\d", rest) or operation == "BARRIER",
            target=None if offset is None else index + 1 + int(offset),
            falls_through=offset is None or not _has(r"\.eq\S* 0x0,", rest),
        )


def _v3d(lines: list[str]) -> Iterator[Instruction]:
    """add ... ; mul ... ; signals    A branch counts bytes from after its three delay slots."""
    for index, line in enumerate(filter(str.strip, lines)):
        offset = _first(r"^bu?\S*\s+(-?\d+)", line)
        yield Instruction(
            loads=_has(r"\btmu(a|au|s|sf|scm|slod)\b", line),
            target=None if offset is None else index + 4 + int(offset) // 8,
        )


def _nvidia(lines: list[str]) -> Iterator[Instruction]:
    """@p0  r1 = ffma r2 r3 r4    // delay=1"""
    for line in lines:
        if label := _first(r"^block\S* \d+ (L\d+)", line):
            yield _label(label)
        elif "// delay" in line:
            target = _first(r"\bbra\b.* (L\d+)", line)
            yield Instruction(
                loads=_has(r"\b(ld\.global|ldg|tld|tex|suld)", line),
                shared=_has(r"\b(ld\.shared|ldsm)", line),
                spills=_has(r"\b(ld|st)\.local", line),
                target=target,
                falls_through=target is None or line.startswith("@") or " pT " not in line,
            )


def _amd(lines: list[str]) -> Iterator[Instruction]:
    """v_fmac_f32 v0, v1, v2    ; its encoding"""
    for line in lines:
        if label := _first(r"^(BB\d+):", line):
            yield _label(label)
        elif operation := _first(r"^\t([a-z]\w+)", line):
            yield Instruction(
                loads=_has("^(s_buffer|buffer|global|image)_(load|sample)", operation),
                shared=operation.startswith("ds_load"),
                spills=operation.startswith("scratch_"),
                target=_first(r"branch\w* (BB\d+)", line),
                falls_through=operation not in ("s_branch", "s_endpgm"),
            )


def _nir(lines: list[str]) -> Iterator[Instruction]:
    """PowerVR's driver shows only Mesa's last intermediate form, whose loops are in braces."""
    open_loops: list[tuple[int, str]] = []
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if _has(r"^\s*loop .*{$", line):
            open_loops.append((indent, f"loop{number}"))
            yield _label(f"loop{number}")
        elif open_loops and (indent, line.strip()) == (open_loops[-1][0], "}"):
            yield Instruction(target=open_loops.pop()[1])
        elif operation := _first(r"(?:%\d+ = |  @)@?(\w+)", line):
            is_free = _has(
                "^(load_const|load_reg|store_reg|decl_reg|vec\\d|mov|undefined)", operation
            )
            yield Instruction(
                slots=int(not is_free),
                loads=_has("^(load_(ssbo|ubo|global)|smp|tex)", operation),
                shared=operation == "load_shared",
                spills=operation.endswith("_scratch"),
            )


ADRENO = Dialect("IR3 Assembly", _adreno)
MALI = Dialect("Assembly", _mali)
V3D = Dialect("QPU", _v3d)
NVIDIA = Dialect("NAK assembly", _nvidia)
AMD = Dialect("Assembly", _amd)
NIR = Dialect("Final NIR", _nir)
