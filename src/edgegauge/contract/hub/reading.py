"""Adds what the side files declare to a model's facts."""

import contextlib
from collections.abc import Iterator

from edgegauge.contract.hub.audio import read_audio_inputs
from edgegauge.contract.hub.config import MAIN_INPUTS, Config, named, require_size, token_rows
from edgegauge.contract.hub.images import read_image_inputs
from edgegauge.contract.hub.side_files import CONFIG, SideFiles, UnusableError
from edgegauge.contract.hub.tasks import Task, read_task
from edgegauge.contract.hub.text import read_text_inputs
from edgegauge.formats.contract import Contract, InputMeaning
from edgegauge.formats.facts import Facts


def add_side_files(facts: Facts, files: SideFiles) -> list[str]:
    """Fill in what the model's own file leaves unknown. Returns why any file was not used."""
    if not files.is_own_export and not any(named(facts.inputs, name) for name in MAIN_INPUTS):
        return []
    problems: list[str] = []
    task = Task()
    inputs: dict[str, InputMeaning] = {}

    @contextlib.contextmanager
    def left_unknown() -> Iterator[None]:
        try:
            yield
        except UnusableError as error:
            problems.append(str(error))

    with left_unknown():
        config = files.read(CONFIG, Config) or Config()
        if not files.is_own_export:
            require_size("tokens", config.vocab_size, token_rows(facts))
        task = read_task(config, facts, files)
    # If the configuration is another model's, so are its neighbours.
    if problems and not files.is_own_export:
        return problems
    with left_unknown():
        inputs |= read_text_inputs(files.read(CONFIG, Config) or Config(), facts, files)
    with left_unknown():
        inputs |= read_audio_inputs(facts, files)
    # Our own export has run the real processor, and holds what that showed.
    if not files.is_own_export:
        with left_unknown():
            inputs |= read_image_inputs(facts, files)
    facts.declared = facts.declared.over(Contract(inputs=inputs, task=task.meaning))
    facts.labels = facts.labels or list(task.labels)
    return list(dict.fromkeys(problems))
