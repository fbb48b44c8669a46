"""From a command's arguments to a job request: the files that they name, under plain names."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgegauge.contract.file import read_contract, spell_contract
from edgegauge.contract.hub.side_files import TOKENIZER
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import walk
from edgegauge.data.labelled.label_list import NoFilesError
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.data.labelled.yolo import YAML
from edgegauge.data.supplied import named_items
from edgegauge.engine.options import PathText, as_list
from edgegauge.envs.cache import cached, key_of
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.sources import zoo
from edgegauge.sources.bundles import split_member
from edgegauge.sources.resolve import Source, resolve_all
from edgegauge.sources.tokenizer import tokenizer_file

# They name the target, or files to write on the device's host.
ONLY_HERE = ("target", "export", "save_outputs", "detections", "lock_clocks")


class UploadBundle:
    def __init__(self) -> None:
        self.paths: dict[str, Path] = {}
        # What the user typed for each model, by its name in the upload.
        self.sources: dict[str, str] = {}
        # On downloads, of which the lab knows nothing.
        self.warnings: list[str] = []
        self._has_several_outputs = False

    def digests(self) -> dict[str, str]:
        note_read(*self.paths.values())
        found = {}
        for name, path in self.paths.items():
            try:
                with path.open("rb") as file:
                    found[name] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise InputError(
                    f"{path} cannot be read: {error.strerror}. Check the path."
                ) from None
        return found

    def pack(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        given = {
            k: v
            for k, v in arguments.items()
            if v is not None and v is not False and v not in ((), [], {})
        }
        for name in ONLY_HERE:
            if given.pop(name, "local") not in ("local", ["local"]):
                advice = "Choose with --device-class" if name == "target" else "Leave it out"
                raise InputError(f"--{name.replace('_', '-')} does not go with --lab. {advice}.")
        models = given.pop("model", None) or given.get("models", [])
        models = [models] if isinstance(models, str | os.PathLike) else models
        given["models"] = [self.add_model(f"model{n}", each) for n, each in enumerate(models)]
        if "reference" in given:
            given["reference"] = self.add_model("reference", given["reference"])
        for key in given.keys() & {"runtimes", "outputs"}:
            given[key] = as_list(given[key])
        if not isinstance(threads := given.get("threads", ""), str):
            given["threads"] = (
                str(threads) if isinstance(threads, int) else ",".join(map(str, threads))
            )
        for key in given.keys() & {"inputs", "expect"}:
            given[key] = [
                (name, self.add(f"{key}{n}", item))
                for n, (name, item) in enumerate(named_items(given[key]))
            ]
        if "contract" in given:
            given["contract"] = self.add_contract(given["contract"])
        if "tokenizer" in given:
            given["tokenizer"] = self.add("tokenizer", tokenizer_file(given["tokenizer"]))
        if "data" in given:
            self.add_data(given, for_detector=self._has_several_outputs and "outputs" not in given)
        return given

    def add(self, folder: str, given: object) -> str:
        """A file, or a folder with all that is in it."""
        if not isinstance(given, str | os.PathLike):
            raise InputError("a lab takes files, not arrays. Save them with numpy.save.")
        path = Path(given).expanduser()
        name = f"{folder}/{path.resolve().name if path.is_dir() else path.name}"
        if path.is_dir():
            self.paths |= {f"{name}/{each}": path / each for each in walk(path)}
        else:
            self.paths[name] = path
        return name

    def add_model(self, folder: str, given: PathText) -> str:
        if os.fspath(given).startswith(zoo.PREFIX):
            return os.fspath(given)
        source, *_ = sources = resolve_all(given)
        if source.bundle:
            return self._add_bundle(folder, given, sources)
        model = source.model
        # With weights beside it, its own name is part of the model.
        is_alone = not model.companions and Path(os.fspath(given)).is_file()
        keeps_name = is_alone and source.short_text.isprintable()
        name = f"{folder}/{source.short_text if keeps_name else model.path.name}"
        self.paths[name] = model.path
        for companion in model.companions:
            self.paths[f"{folder}/{os.path.normpath(companion)}"] = model.path.parent / companion
        # The lab finds these beside the model, and reads them as this machine did.
        for side_file in map(Path, (*model.facts.side_files, *model.facts.declared.tokenizers)):
            self.paths.setdefault(f"{folder}/{side_file.name}", side_file)
        self.sources[name] = source.text
        self.warnings += source.warnings
        self._has_several_outputs |= len(model.facts.outputs) > 2
        return name

    def _add_bundle(self, folder: str, given: PathText, sources: Sequence[Source]) -> str:
        """Send the whole file, so that the lab names its models as this machine would."""
        name = self.add(folder, sources[0].bundle)
        for source in sources:
            self.sources[f"{name}/{split_member(source.text)[1]}"] = source.text
        self.warnings += sources[0].warnings
        self._has_several_outputs |= len(sources[0].model.facts.outputs) > 2
        return "/".join(filter(None, [name, split_member(os.fspath(given))[1]]))

    def add_contract(self, given: PathText) -> str:
        """Send a copy that names its tokenizers by their places in the upload."""
        path = Path(given).expanduser()
        note_read(path)
        contract = read_contract(path)
        if not contract.tokenizers:
            return self.add("contract", path)
        places = {file: f"{n}/{TOKENIZER}" for n, file in enumerate(contract.tokenizers)}
        self.paths |= {f"contract/{place}": Path(file) for file, place in places.items()}
        inputs = {
            name: replace(meaning, tokenizer=places.get(meaning.tokenizer or ""))
            for name, meaning in contract.inputs.items()
        }
        text = spell_contract(replace(contract, inputs=inputs))
        folder = cached(
            "staged",
            key_of(path.name, text),
            lambda draft: (draft / path.name).write_text(text, "utf-8"),
        )
        return self.add("contract", folder / path.name)

    def add_data(self, given: dict[str, Any], *, for_detector: bool) -> None:
        """Only what the data set uses. It rewrites the arguments that name it."""
        images = given.pop("images", None)
        path = Path(given["data"]).expanduser()
        if path.suffix.lower() in YAML:
            raise InputError(
                f"--data: a lab takes a YOLO set whole. Name the folder that holds {path.name} "
                "and the images."
            )
        try:
            dataset = open_dataset(
                path, images and Path(images), for_detector=for_detector, is_dense=True
            )
        # A table of sentences or of features is the whole data set.
        except NoFilesError:
            dataset = Dataset(str(path), 0)
        given["data"] = self.add("data", dataset.source)
        for companion in () if os.path.isdir(dataset.source) else dataset.companions:
            self.add("data", companion)
        if dataset.paths and not os.path.isdir(dataset.source):
            found = [os.path.abspath(path) for path in dataset.paths if path]
            root = os.path.commonpath([os.path.dirname(path) for path in found])
            self.paths |= {f"images/{os.path.relpath(path, root)}": Path(path) for path in found}
            given["images"] = "images"
        if "labels" in given:
            given["labels"] = self.add("labels", given["labels"])
