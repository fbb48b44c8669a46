"""The parts of a record that `llm` adds."""

from typing import Literal

from msgspec import Struct

from edgegauge.record.latency import Latency
from edgegauge.record.versus import Versus


class Phase(Struct, kw_only=True):
    """One kind of work at one depth of context. `low` and `high` are the rate's 95% interval."""

    # Only llama-bench's logs have the last.
    name: Literal["prefill", "decode", "prefill+decode"]
    tokens: int
    # The tokens that the cache held before it.
    depth: int
    # Its turns' `inputs` in the row's generations. Each of a prefill's is the whole of it, and a
    # decode's are its successive parts.
    inputs: list[int] = []
    tokens_per_s: float | None = None
    low: float | None = None
    high: float | None = None
    # Ratios of times, as in a row.
    versus: Versus | None = None
    versus_fastest: Versus | None = None

    @property
    def label(self) -> str:
        return f"{self.name} {self.tokens}" + (f" after {self.depth}" if self.depth else "")


class LanguageResult(Struct, kw_only=True):
    # At the first depth. `phases` has them all.
    prefill_tokens_per_s: float | None = None
    decode_tokens_per_s: float | None = None
    # That prefill's time in a loaded model, without tokenising and sampling.
    first_token_ms: float | None = None
    phases: list[Phase] = []
    # Under teacher forcing: the mean KL divergence from the reference in nats, and the fraction of
    # positions with the same most likely token.
    kl: float | None = None
    top1_agreement: float | None = None
    perplexity: float | None = None
    reference_perplexity: float | None = None
    scored_tokens: int | None = None
    # Rows with the same number are of like quality, and only those are ranked together.
    group: int | None = None
    # What `--weights` asked for, and the files' bits over the model's parameters.
    weights: int | None = None
    # llama.cpp's name for the weights of a converted file, e.g. "Q4_K_M".
    scheme: str | None = None
    # Whether its own tokenizer gives the reference's tokens. Null where that was not tried.
    splits_text_alike: bool | None = None
    bits_per_weight: float | None = None
    # Tokens that the cache was allocated for. Null where it grows with use.
    context: int | None = None
    cache_type: str | None = None
    # Those that the build was compiled for. Null where it chooses at run time, or does not say.
    instruction_sets: list[str] | None = None
    # Those of the processor that it needs to be at its best, and lacks.
    missing_instruction_sets: list[str] = []

    @property
    def first_token(self) -> Latency:
        """The time of the first prompt's prefill, with its interval."""
        first = self.phases[0]
        rates = first.tokens_per_s, first.high, first.low
        time, low, high = (rate and 1000 * first.tokens / rate for rate in rates)
        return Latency(time=time, low=low, high=high)

    @property
    def reply_ms(self) -> float | None:
        """The time for the first prompt and the decoding after it."""
        times = [p.tokens_per_s and 1000 * p.tokens / p.tokens_per_s for p in self.phases[:2]]
        return sum(filter(None, times)) if times[1:] and all(times) else None

    def copy_first_rates(self) -> None:
        for phase in reversed([each for each in self.phases if each.tokens_per_s]):
            if phase.name == "decode":
                self.decode_tokens_per_s = phase.tokens_per_s
            elif phase.name == "prefill" and phase.tokens_per_s:
                self.prefill_tokens_per_s = phase.tokens_per_s
                self.first_token_ms = 1000 * phase.tokens / phase.tokens_per_s
