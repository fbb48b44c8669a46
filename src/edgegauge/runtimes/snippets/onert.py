"""onert's Python session."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup


def write(setup: Setup, path: str) -> Iterator[str]:
    if setup.threads:
        yield f"import os\nos.environ['NUM_THREADS'] = '{setup.threads}'"
    yield f"""from onert import infer

session = infer.session({path!r}, {setup.backend.name.replace("+", ";")!r})

def run(inputs):
    return session.infer([inputs[name] for name in {[*setup.artifact.shapes]}])"""
