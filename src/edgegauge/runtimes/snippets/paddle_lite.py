"""Paddle-Lite's light predictor."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import outputs_of


def write(setup: Setup, path: str) -> Iterator[str]:
    yield "from paddlelite import lite\n\nconfig = lite.MobileConfig()"
    yield f"config.set_model_from_file({path!r})"
    if setup.threads:
        yield f"config.set_threads({setup.threads})"
    yield f"""predictor = lite.create_paddle_predictor(config)

def run(inputs):
    for name, values in inputs.items():
        predictor.get_input_by_name(name).from_numpy(values)
    predictor.run()
    return [predictor.get_output(n).numpy().copy() for n in range({len(outputs_of(setup))})]"""
