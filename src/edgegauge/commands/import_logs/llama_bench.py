"""llama-bench's output as rows: one for each model and set of settings."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from edgegauge.commands.import_logs.rows import new_row
from edgegauge.errors import InputError
from edgegauge.programs.llama_bench_log import Test, Unread, read_tests
from edgegauge.record.llm import LanguageResult, Phase
from edgegauge.record.schema import Applied, Asked, Generation, Row
from edgegauge.runtimes.language import LLAMA_BENCH
from edgegauge.runtimes.setup import spell

FROM_RATES = "its table gives a mean of rates, which is a little above tokens over time"
UNPROVEN = "the table lists the build's backends ({}), and does not show which of them ran"


def llama_bench_rows(text: str, log: str) -> Iterator[Row]:
    found = read_tests(text)
    if not found:
        raise InputError(f"{log} holds no finished test. Save all that llama-bench prints.")
    tests = [each for each in found if isinstance(each, Test)]
    runs: list[list[Test]] = []
    latest: dict[object, list[Test]] = {}
    for test in tests:
        key = test.model, test.version, *test.settings.items()
        # The same test again is another run.
        if key not in latest or any(
            _phase(each).label == _phase(test).label for each in latest[key]
        ):
            runs.append([])
            latest[key] = runs[-1]
        latest[key].append(test)
    first = tests[0].settings if tests else {}
    varying = {
        k for test in tests for k, value in test.settings.items() if first.get(k, value) != value
    }
    for run in runs:
        yield _row(run, varying - {"size"}, log)
    for unread in (each for each in found if isinstance(each, Unread)):
        row = new_row(log, unread.model, LLAMA_BENCH.runtime.name, LLAMA_BENCH.name)
        yield replace(row, version=unread.version, reason=unread.reason)


def _row(tests: Sequence[Test], varying: set[str], log: str) -> Row:
    test, runtime = tests[0], LLAMA_BENCH.runtime.name
    settings = test.settings
    threads = settings.get("n_threads", settings.get("threads", ""))
    candidate = spell(runtime, None, {k: v for k, v in settings.items() if k in varying})
    result = LanguageResult(phases=[*map(_phase, tests)], cache_type=settings.get("type_k"))
    if test.model_bytes and test.parameters:
        result.bits_per_weight = 8 * test.model_bytes / test.parameters
    generation = Generation(index=0, load_ns=None, prepare_ns=None, first_ns=None)
    for index, (phase, each) in enumerate(zip(result.phases, tests, strict=True)):
        phase.inputs = [index]
        generation.rounds.append(index)
        generation.inputs.append(index)
        generation.turns_ns.append(each.samples_ns or [round(each.mean_ns)])
    result.copy_first_rates()
    notes = [FROM_RATES] if test.is_from_rate else []
    notes += [] if test.backend else [UNPROVEN.format(settings.get("backend", "none"))]
    return replace(
        new_row(log, test.model, runtime, LLAMA_BENCH.name, candidate),
        version=test.version,
        asked=Asked(threads=int(threads) if threads.isdecimal() else None, options=settings),
        applied=Applied(backend=test.backend, device=test.device),
        status="ok",
        notes=notes,
        file_bytes=test.model_bytes,
        llm=result,
        generations=[generation],
    )


def _phase(test: Test) -> Phase:
    tokens = test.prompt + test.generated
    phase = Phase(name="prefill" if test.prompt else "decode", tokens=tokens, depth=test.depth)
    if test.prompt and test.generated:
        phase.name = "prefill+decode"
    phase.tokens_per_s = 1e9 * tokens / test.mean_ns
    return phase
