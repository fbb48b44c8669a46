"""The task by which a model is scored. Where that is in doubt, the user is asked."""

from collections.abc import Iterator

from msgspec.structs import replace

from edgegauge.accuracy.box_reading import ADVICE
from edgegauge.accuracy.inference import InferencePass
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract, TaskMeaning
from edgegauge.worker.tensors import Sample

# The first samples may hold no object and no text, so more are looked at, in groups.
MAX_TRIED, GROUP = 64, 8
HOLDS = {
    "classification": "a label for each sample",
    "detection": "boxes",
    "segmentation": "masks",
}


def scored_contract(workload: TensorWorkload, inference: InferencePass) -> Contract:
    """Return the model's contract. Raises InputError unless the data can be scored by it."""
    eval_data, reference = inference.eval_data, workload.reference
    has_labels = eval_data.use.task != "agree"
    # Without a reference, each row's outputs have their own names.
    contract = (eval_data.contract or reference.contract) if reference.expectation else None
    if not contract or _is_open(contract) or (has_labels and contract.task.name == "none"):
        known = workload.model.contract
        if has_labels and known.task.name == "none":
            known = replace(known, task=TaskMeaning())
        for outputs in _groups(inference):
            contract = workload.model.contract_for(outputs, known)
            if not _is_open(contract):
                break
    if not contract:
        raise InputError(f"no sample of {eval_data.use.source} can be used. Check the files.")
    if has_labels:
        _require_scorable(contract, eval_data.hint.task, eval_data.use.source)
    elif contract.doubt:
        what = f"how to read its {contract.task.name}" if contract.task.name else "its task"
        step = f"{ADVICE}," if contract.task.name else "Name it with --task,"
        raise InputError(
            f"{what} is unknown, and a score in the wrong terms would hide a loss ({contract.doubt}"
            f"). {step} or pass --task none to score by the values alone."
        )
    return contract


def _is_open(contract: Contract) -> bool:
    return bool(contract.doubt) or (contract.task.decoding == "ctc" and contract.task.blank is None)


def _groups(inference: InferencePass) -> Iterator[list[Sample]]:
    eval_data, group = inference.eval_data, []
    for predictions in inference.opening(eval_data.feeder, min(MAX_TRIED, eval_data.use.samples)):
        for n in range(len(predictions.indices)):
            group.append({name: stack[n, ...] for name, stack in predictions.outputs.items()})
            if len(group) == GROUP:
                yield group
                group = []
    if group:
        yield group


def _require_scorable(contract: Contract, wanted: str, source: str) -> None:
    task, lead = contract.task, f"{source} holds {HOLDS[wanted]}"
    if task.decoding == "ctc" and wanted == "classification":
        if task.blank is None:
            raise InputError(
                "its output looks like CTC's, but no blank parts the symbols of these samples. "
                f"Check the preprocessing. {ADVICE}, with the `blank`."
            )
    elif not task.name:
        raise InputError(f"{lead}, but {contract.doubt}. Check the model. {ADVICE}.")
    elif task.name == "sequence" and wanted == "classification":
        raise InputError(
            f"{lead}, and it gives a class for each position, which has a score only as CTC's "
            f'text. {ADVICE}, with decoding = "ctc" and the `blank`, if that is what it is.'
        )
    elif task.name != wanted:
        raise InputError(
            f"{lead}, but its output is read as {task.name} ({task.basis['name'].detail}). If that "
            f"is wrong, pass --task {wanted}."
        )
    elif contract.doubt:
        raise InputError(f"its boxes cannot be read, since {contract.doubt}. {ADVICE}.")
    elif task.oriented:
        raise InputError(
            "it is an oriented-box (OBB) detector, and the mAP here is that of upright boxes. "
            "Measure it with `run`, or with `quantize --calibration`, which need no labels."
        )
    elif task.box_format == "offsets":
        raise InputError(
            "its boxes are offsets from anchors that the file does not hold. Export the detector "
            "with its decoding, which turns offsets and logits into boxes and scores."
        )
    elif task.decoding == "labels" and wanted == "classification":
        raise InputError(
            f'output "{task.output}" is the number of a class. Name the output that has the '
            "classes' scores with --outputs."
        )
