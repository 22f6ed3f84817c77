"""A recurrent layer's scan, a channel to a team. See recurrence.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import power_of_two_at_least, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand, move, unbroadcast
from vkq.backend.operations.layouts import in_quads, in_words
from vkq.backend.operations.recurrence import Recurrence
from vkq.backend.target.tuning import Tuning

_OWNED_QUADS = 4  # with as many of keys and of rates, they fit a Mali's 64 registers


@dataclass(frozen=True)
class Scan:
    operation: Recurrence
    views: dict[str, Value]  # by binding, as [batch, tokens or width, heads, channels]


@prepares(Recurrence)
def _prepare(emitter: Emitter, scan: Recurrence, result: Value, new_state: Value) -> Iterator[Scan]:
    def floats(view: Value) -> Value:
        if view.format == FLOAT32:
            return view
        return expand(in_words(emitter, unbroadcast(view)), view.shape)

    def quads_for_every_channel(view: Value) -> Value:
        rows = in_quads(emitter, view, 4, FLOAT32)
        return rows.view(rows.shape, [*rows.strides[:3], 0])

    views = {
        "queries": quads_for_every_channel(scan.queries),
        "keys": quads_for_every_channel(scan.keys),
        "values": floats(scan.values),
        "gains": floats(scan.gains),
        "decays": move(floats(scan.decays), 3, 1) if scan.has_rates else floats(scan.decays),
        "state": move(floats(scan.state), 3, 1),
        "new_state": move(new_state, 3, 1),
        "target": result,
    }
    yield Scan(scan, views)


@candidate_for(Recurrence)
class RecurrenceKernel(KernelFamily[Scan, int]):
    def configurations(self, problem: Scan, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: Scan, workgroup: int) -> Iterator[Dispatch]:
        scan = problem.operation
        batch, tokens, heads, channels = scan.values.shape
        width = upper_bound(scan.state.shape[3])
        quads, teams = -(-width // 4), batch * heads * channels
        team = power_of_two_at_least(-(-quads // _OWNED_QUADS))
        owned = -(-quads // team)
        arguments: Arguments = {
            "TEAM": team,
            "OWNED": owned,
            "FILLS_TEAM": width == 4 * owned * team,
            "CORRECTS": scan.corrects,
            "HAS_RATES": scan.has_rates,
            "DECAYS_ALONG_WIDTH": scan.decays_along_width,
            "sizes": [*divisor(channels), *divisor(heads)],
            "team_count": teams,
            "token_count": tokens,
            "width": width,
        }
        for name, view in problem.views.items():
            arguments |= {
                name: view,
                f"{name}_strides": view.strides,
                f"{name}_offset": view.offset,
            }
        cost = teams * tokens * width // 8
        yield launch("recurrence", arguments, threads=teams * team, workgroup=workgroup, cost=cost)
