"""A series of times: the turns of a row that are summarised and compared together.

A usual model has one series, of all its turns. A language model has one for each phase.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edgegauge.record.schema import Generation
from edgegauge.stats.paired import Samples


class Series(NamedTuple):
    # The samples whose turns belong to it. Empty: all of them.
    inputs: Sequence[int] = ()
    # Whether those samples are successive parts of one piece of work, and not repeats of it.
    is_in_parts: bool = False

    @property
    def parts(self) -> int:
        return len(self.inputs) if self.is_in_parts else 1

    def select(self, generations: Sequence[Generation], *, whole: bool) -> list[Generation]:
        """Return the generations with this series' turns alone, and its parts as their inputs.

        With `whole`, the parts are added up to one call, as a maker's program times them.
        """
        if not self.inputs:
            return list(generations)
        return [found for each in generations if (found := self._turns_of(each, whole)).turns_ns]

    def _turns_of(self, generation: Generation, whole: bool) -> Generation:
        turns = zip(generation.rounds, generation.inputs, generation.turns_ns, strict=True)
        ours = [(number, calls) for number, sample, calls in turns if sample in self.inputs]
        parts = self.parts
        # Ctrl-C may have cut the last pass short.
        ours = ours[: len(ours) // parts * parts]
        if whole and parts > 1:
            passes = (ours[first : first + parts] for first in range(0, len(ours), parts))
            ours = [(each[0][0], [sum(calls[0] for _, calls in each)]) for each in passes]
        return replace(
            generation,
            rounds=[number for number, _ in ours],
            inputs=[0 if whole else index % parts for index in range(len(ours))],
            turns_ns=[calls for _, calls in ours],
        )


def samples_of(generations: Sequence[Generation], took_turns: bool) -> Samples:
    return Samples(
        {g.index: [[g.summary.centre_ns]] if g.summary else g.turns_ns for g in generations},
        rounds={g.index: g.rounds for g in generations},
        inputs={g.index: g.inputs for g in generations},
        took_turns=took_turns,
        means_only=any(generation.summary for generation in generations),
    )
