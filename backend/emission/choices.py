"""Gathers what each tuning makes of a problem into one list of choices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vkq.backend.codegen.dispatch import Dispatch
from vkq.backend.codegen.plan import Choice, Guard
from vkq.backend.emission.family import KernelFamily
from vkq.backend.target.features import DeviceClass
from vkq.backend.target.tuning import DEFAULT_TUNING, Tuning


class Choices:
    """A choice that several tunings have is stored once, with all their classes."""

    def __init__(self, families: Sequence[KernelFamily[Any, Any]], problem: object) -> None:
        self._families, self._problem = families, problem
        self._emitted: dict[tuple[object, object], list[Dispatch]] = {}

    def for_tunings(self, tunings: Sequence[Tuning]) -> list[Choice]:
        """Each class finds its own in their order, and every class the plain one at the end."""
        family, configuration, guard = self._offers(DEFAULT_TUNING)[-1]
        plain = self._choice(family, configuration, guard)
        merged: list[Choice] = []
        for tuning in tunings:
            classes = {tuning.device_class}
            classes |= {DeviceClass.ANY} if tuning is DEFAULT_TUNING else set()
            choices = [self._choice(*offer) for offer in self._offers(tuning)]
            _merge(merged, [each for each in choices if each != plain], frozenset(classes))
        return [*merged, plain]

    def _offers(self, tuning: Tuning) -> list[tuple[KernelFamily[Any, Any], object, Guard]]:
        offers: list[tuple[KernelFamily[Any, Any], object, Guard]] = []
        for family in self._families:
            for configuration in family.configurations(self._problem, tuning):
                guard = family.guard(self._problem, configuration)
                shadowed = any(earlier.covers(guard) for _, _, earlier in offers)
                if guard.condition != 0 and not shadowed:
                    offers.append((family, configuration, guard))
        return offers

    def _choice(
        self, family: KernelFamily[Any, Any], configuration: object, guard: Guard
    ) -> Choice:
        key = family, configuration
        if key not in self._emitted:
            self._emitted[key] = list(family.emit(self._problem, configuration))
        return Choice(self._emitted[key], guard, family=type(family).__name__)


def _merge(merged: list[Choice], choices: list[Choice], classes: frozenset[DeviceClass]) -> None:
    """Adds one tuning's choices, so that they keep their order."""
    position = 0
    for choice in choices:
        classless = [replace(each, device_classes=frozenset()) for each in merged]
        if choice in classless[position:]:
            position = classless.index(choice, position)
            known = merged[position]
            merged[position] = replace(known, device_classes=known.device_classes | classes)
        else:
            merged.insert(position, replace(choice, device_classes=classes))
        position += 1
