"""The work that every row does: for each prompt a prefill, and then decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.flags import llm as flags
from edgegauge.record.llm import Phase
from edgegauge.worker.tensors import Array, Sample

# Rows take turns after this many decoded tokens, so that they meet the same machine.
TOKENS_A_TURN, MAX_TURNS = 4, 32
# A prefill cannot be split, so a short one is repeated for its share of the pairs.
MAX_PREFILLS = 3
# llama.cpp allocates in such steps.
CONTEXT_STEP = 256


class Script(NamedTuple):
    phases: list[Phase]
    # For each turn: where its tokens start and end.
    spans: list[tuple[int, int]]

    def samples(self, ids: Array) -> list[Sample]:
        """Return a sample for each turn. A text that is too short starts again."""
        ids = np.resize(ids, max(end for _, end in self.spans)).astype(np.int32)
        return [{"ids": ids[:end], "start": np.array(start, np.int32)} for start, end in self.spans]


@dataclass(frozen=True)
class Prompts:
    lengths: Sequence[int]
    generate: int

    def __post_init__(self) -> None:
        flags.PROMPT.check(self.lengths)
        flags.GENERATE.check(self.generate)
        if not 0 < len(self.lengths) <= limits.PROMPTS:
            raise InputError(f"--prompt takes 1 to {limits.PROMPTS} lengths.")

    @property
    def tokens(self) -> int:
        return max(self.lengths) + self.generate

    def require_room(self, name: str, context: int | None) -> None:
        if context and self.tokens > context:
            raise InputError(
                f"{name} has a context of {context} tokens, and --prompt {max(self.lengths)} with "
                f"--generate {self.generate} needs {self.tokens}. Give a shorter --prompt."
            )

    def script(self, *, in_parts: bool = True) -> Script:
        """Return the turns. A maker's program does each phase once, and not in parts."""
        script = Script([], [])
        step = max(TOKENS_A_TURN, -(-self.generate // MAX_TURNS)) if in_parts else self.generate
        for prompt in self.lengths:
            end = prompt + self.generate
            repeats = min(MAX_PREFILLS, self.tokens // prompt) if in_parts else 1
            parts = [(start, min(start + step, end)) for start in range(prompt, end, step)]
            for phase, spans in (
                (Phase(name="prefill", tokens=prompt, depth=0), [(0, prompt)] * repeats),
                (Phase(name="decode", tokens=self.generate, depth=prompt), parts),
            ):
                phase.inputs = [*range(len(script.spans), len(script.spans) + len(spans))]
                script.phases.append(phase)
                script.spans.extend(spans)
        return script


def context_for(tokens: int, most: int | None) -> int:
    rounded = (tokens // CONTEXT_STEP + 1) * CONTEXT_STEP
    return min(rounded, most or rounded)
