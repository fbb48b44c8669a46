"""`inspect` and `doctor` on a page."""

from collections.abc import Sequence

from edgegauge import limits
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.record.schema import Diagnosis, Inspection, Support
from edgegauge.report.conditions import describe_machine
from edgegauge.report.contract import describe_task, list_facts
from edgegauge.report.text import Page, count

STATUS_STYLES = {"ok": "green", "untried": "", "missing": "yellow", "unusable": "yellow"}
KINDS = {"custom": "custom", "flex": "Flex", "edgetpu": "Edge TPU", "ethos-u": "Ethos-U"}
ARITHMETICS = {"hybrid": "hybrid (float activations, integer weights)"}
LABELS_SHOWN = 5
MAX_METADATA = 300


def inspection_conclusion(inspection: Inspection) -> str:
    able = [row.runtime for row in inspection.rows if row.status == "ok"]
    return f"{inspection.model.name} runs as it is on {', '.join(able) or 'no installed runtime'}."


def diagnosis_conclusion(diagnosis: Diagnosis) -> str:
    working = [row.runtime for row in diagnosis.rows if row.status == "ok"]
    return (
        f"{len(working)} backends of {len({*working})} runtimes work on "
        f"{diagnosis.machines[0].target}."
    )


def write_inspection(page: Page, inspection: Inspection) -> None:
    model, facts = inspection.model, inspection.facts

    def field(name: str, *values: str) -> None:
        for index, value in enumerate(filter(None, values)):
            page.say(value, lead=f"{'' if index else name:<12}", lead_style="bold")

    page.heading(model.name, is_major=True)
    field("warning", *model.warnings)
    files = "".join(f", with {companion.location}" for companion in facts.companions)
    field("format", f"{facts.format}, {limits.describe_bytes(model.bytes or 0)}{files}")
    field("sha256", model.sha256 or "")
    field("made for", facts.made_for or "")
    field("arithmetic", ARITHMETICS.get(facts.arithmetic, facts.arithmetic))
    field("size", _size(facts), "untrained: the weights are seeded" if model.untrained else "")
    field(
        "signatures",
        ", ".join(f"{s} (shown)" if s == facts.signature else s for s in facts.signatures),
    )
    field("inputs", *map(_tensor, facts.inputs))
    field("outputs", *map(_tensor, facts.outputs))
    if contract := model.contract:
        field("task", describe_task(contract))
        facts_of = [*contract.inputs.items(), ("task", contract.task)]
        field("contract", *(f"{n}: {text}" for n, m in facts_of for text in list_facts(m)))
    field(
        "state",
        "kept between calls, and reset between checked samples" if facts.stateful else "none",
    )
    by_count = sorted(facts.operators.items(), key=lambda item: (-item[1], item[0]))
    field(
        "operators",
        f"{sum(facts.operators.values())}: " + ", ".join(f"{name} {n}" for name, n in by_count),
    )
    field("special", *(f"{op.name} ({KINDS[op.kind]} operator)" for op in facts.special_operators))
    field(
        "defects",
        *(f"{defect.description}. `run` adds a repaired copy." for defect in facts.defects),
    )
    field("metadata", *(f"{key}: {value}"[:MAX_METADATA] for key, value in facts.metadata.items()))
    field("packed", ", ".join(facts.packed_files))
    if facts.labels:
        more = ", ..." if facts.labels[LABELS_SHOWN:] else ""
        field("labels", f"{len(facts.labels)}: {', '.join(facts.labels[:LABELS_SHOWN])}{more}")
    page.gap()
    _write_supports(page, [(row.runtime, row) for row in inspection.rows])


def write_diagnosis(page: Page, diagnosis: Diagnosis) -> None:
    for machine in diagnosis.machines:
        parts = [
            f"{machine.system} {machine.architecture}".removeprefix("Android "),
            describe_machine(machine),
            limits.describe_bytes(machine.memory_bytes) if machine.memory_bytes else None,
            f"Python {machine.python}" if machine.python else "no Python",
            f"edgegauge {diagnosis.edgegauge}",
        ]
        if browser := machine.browser:
            parts[:-1] = [
                describe_machine(machine),
                "threads" if browser.has_threads else "no threads",
                f"a timer of {browser.timer_step_ns / 1000:g} µs",
            ]
        page.say(", ".join(filter(None, parts)), lead=f"{machine.target}: ", lead_style="bold")
    for runtime in dict.fromkeys(row.runtime for row in diagnosis.rows):
        rows = [row for row in diagnosis.rows if row.runtime == runtime]
        page.gap()
        page.say(f"{runtime} {next((row.version for row in rows if row.version), '')}", "bold")
        _write_supports(page, [(f"  {row.backend or runtime}", row) for row in rows])
    sections = {"language models": diagnosis.language_runtimes, "converters": diagnosis.converters}
    for heading, rows in ((heading, rows) for heading, rows in sections.items() if rows):
        page.gap()
        page.say(heading, "bold")
        _write_supports(page, [(f"  {row.runtime} {row.version or ''}", row) for row in rows])
    if diagnosis.untested_versions:
        page.gap()
        page.say("not at the tested versions", "bold")
    for row in diagnosis.untested_versions:
        remedy = f"; run `{row.remedy}` to renew it" if row.remedy else ""
        page.say(row.detail + remedy, lead=f"  {row.runtime:<12}  ")
    for device in diagnosis.devices:
        page.gap()
        state = "ready" if device.platform else device.state
        text = ", ".join(filter(None, [device.name, device.platform, state]))
        page.say(
            text + (f"; {device.remedy}" if device.remedy else ""), "", f"{device.target}: ", "bold"
        )
        _write_supports(page, [(f"  {row.runtime}", row) for row in device.runtimes])
    page.gap()
    for name, path in diagnosis.folders.items():
        page.say(path, lead=f"{name:<12}", lead_style="bold")


def _write_supports(page: Page, named: Sequence[tuple[str, Support]]) -> None:
    width = max([12, *(len(name) for name, _ in named)])
    for name, row in named:
        if row.status == "missing":
            verb = "add" if row.remedy.startswith("-r") else "run"
            remedy = f"{verb} `{row.remedy}`" if row.remedy else "it needs Python"
            text = "; ".join(filter(None, [row.detail, remedy]))
        elif row.status == "ok":
            options = " ".join(f"{key}={'|'.join(values)}" for key, values in row.options.items())
            text = f"{row.detail}. Options: {options}" if options else row.detail
        else:
            # That a missing backend would have fallen back says less than how to get it.
            explains = not (row.remedy and row.falls_back)
            text = "; ".join(filter(None, [row.detail if explains else "", row.remedy]))
        page.say(
            text, lead=f"{name:<{width}}  {row.status:<8}  ", lead_style=STATUS_STYLES[row.status]
        )


def _size(facts: Facts) -> str:
    if not facts.has_weights:
        stored = "no weights in the file"
    elif facts.parameters is None:
        stored = "parameters not counted"
    else:
        stored = f"{count(facts.parameters)} parameters"
    if facts.multiply_accumulates is None:
        return f"{stored}; the file lacks the shapes to count multiply-accumulates"
    is_dynamic = any(isinstance(size, str) for t in facts.inputs for size in t.shape or ())
    shapes = " at the default shapes" if is_dynamic else ""
    return f"{stored}, {count(facts.multiply_accumulates)} multiply-accumulates{shapes}"


def _tensor(tensor: Tensor) -> str:
    alias = f" ({tensor.alias})" if tensor.alias and tensor.alias != tensor.name else ""
    parts = [f"{tensor.name}{alias}: {tensor.describe()}"]
    if quantization := tensor.quantization:
        parts.append(f"scale {quantization.scale:.6g}, zero point {quantization.zero_point}")
    if tensor.role and tensor.role.kind != "values":
        limit = f" below {tensor.role.limit}" if tensor.role.limit else ""
        parts.append(f"{tensor.layout or ''} {tensor.role.kind}{limit}".strip())
    if tensor.mean:
        mean, std = (",".join(f"{value:g}" for value in part) for part in (tensor.mean, tensor.std))
        parts.append(f"mean {mean}, std {std}")
    return ", ".join(parts)
