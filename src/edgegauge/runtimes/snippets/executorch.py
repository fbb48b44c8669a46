"""ExecuTorch's Python API."""

from collections.abc import Iterator

from edgegauge.formats.executorch.reader import METHOD
from edgegauge.runtimes.setup import Setup


def write(setup: Setup, path: str) -> Iterator[str]:
    yield "import numpy as np\nfrom executorch.runtime import Runtime"
    if setup.threads:
        yield "from executorch.extension.pybindings import portable_lib\n"
        yield f"portable_lib._unsafe_reset_threadpool({setup.threads})"
    facts = setup.artifact.model.facts
    yield f"""program = Runtime.get().load_program({path!r})
method = program.load_method({facts.metadata[METHOD]!r})

def run(inputs):
    results = method.execute([inputs[name] for name in {[t.name for t in facts.inputs]!r}])
    return [np.array(result) for result in results]"""
