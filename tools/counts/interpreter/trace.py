"""What following a dispatch shows."""

from dataclasses import dataclass
from functools import lru_cache

from tools.counts.interpreter.accesses import Accesses, Use
from tools.counts.interpreter.loops import SourceLoop, loops_of
from tools.counts.interpreter.machine import Machine
from tools.counts.interpreter.shader import Shader
from tools.counts.interpreter.threads import Threads
from tools.counts.launches import Launch

shader_in = lru_cache(maxsize=256)(Shader)


@dataclass(frozen=True)
class Trace:
    loops: SourceLoop
    uses: list[Use]


def trace(launch: Launch, wave_size: int) -> Trace:
    shader = shader_in(launch.code)
    threads = Threads.of(shader, launch.groups, wave_size)
    accesses = Accesses(launch, threads)
    runs = Machine(shader, launch, threads, accesses.watch).run()
    return Trace(loops_of(shader, runs), accesses.uses())
