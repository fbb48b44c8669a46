"""What a record says of a model's source: its name, its hash and its doubts."""

from collections.abc import Iterator, Sequence

from edgegauge.engine.names import numbered
from edgegauge.record.schema import ModelRun
from edgegauge.sources.resolve import Source


def describe_source(source: Source, name: str) -> ModelRun:
    model = source.model
    return ModelRun(
        name=name,
        source=source.text,
        sha256=model.sha256,
        bytes=model.bytes,
        format=model.facts.format,
        untrained=source.untrained,
        signature=model.facts.signature,
        part=model.facts.part,
        warnings=list(warnings_on(source)),
    )


def warnings_on(source: Source) -> Iterator[str]:
    """Yield why this may not be the model that the user means to ship."""
    yield from source.warnings
    facts = source.model.facts
    if facts.training_effects:
        yield (
            f"{source.name} was exported in training mode: {', and '.join(facts.training_effects)}"
            ". Its times and outputs are not those of inference, and a converter that computes "
            "the inference result fails the check. Call model.eval(), and export it again."
        )
    elif facts.needs_eval:
        yield (
            f"{source.name} was saved in training mode, and is measured after eval(). Call "
            "model.eval() before saving it, or wherever it is loaded."
        )


def distinct_names(sources: Sequence[Source]) -> list[str]:
    shorts = [source.name for source in sources]
    return numbered([s.name if shorts.count(s.name) == 1 else s.with_part(s.text) for s in sources])
