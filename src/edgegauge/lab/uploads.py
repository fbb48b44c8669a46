"""From a command's arguments to a job request: the files that they name, under plain names."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import walk
from edgegauge.data.labelled.label_list import NoFilesError
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.data.labelled.yolo import YAML
from edgegauge.data.supplied import named_items
from edgegauge.engine.options import PathText, as_list
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.sources import zoo
from edgegauge.sources.resolve import resolve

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
        source = resolve(given)
        model = source.model
        # With weights beside it, its own name is part of the model.
        is_alone = not model.companions and Path(os.fspath(given)).is_file()
        keeps_name = is_alone and source.short_text.isprintable()
        name = f"{folder}/{source.short_text if keeps_name else model.path.name}"
        self.paths[name] = model.path
        for companion in model.companions:
            self.paths[f"{folder}/{os.path.normpath(companion)}"] = model.path.parent / companion
        self.sources[name] = source.text
        self.warnings += source.warnings
        self._has_several_outputs |= len(model.facts.outputs) > 2
        return name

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
