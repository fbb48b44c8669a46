"""The setups on the host that can compute a model's expected outputs."""

from collections.abc import Sequence

from edgegauge.check.reference_runners import ReferenceRunners
from edgegauge.convert.artifact import Artifact
from edgegauge.engine.session import TargetSession
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime


def reference_runners(
    session: TargetSession, artifact: Artifact, candidates: Sequence[Candidate]
) -> ReferenceRunners:
    """The candidates supply the options without which the model does not load."""

    def needed_options(runtime: KnownRuntime) -> dict[str, str]:
        needed = {option.name for option in runtime.declared.options if option.completes_model}
        given = [c.options for c in reversed(candidates) if c.runtime.name == runtime.name]
        return {key: value for options in given for key, value in options.items() if key in needed}

    # From another environment, only a runtime that owns a format can serve.
    ours = [
        located
        for runtime in session.installed
        if (located := session.locate(runtime))
        and (located is runtime or (located.python and runtime.declared.references))
    ]
    return ReferenceRunners(artifact, ours, needed_options)
