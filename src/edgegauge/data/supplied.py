"""What the user supplied through `--input` or `--expect`, sorted by tensor and by sample."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from edgegauge import limits
from edgegauge.data import fitting
from edgegauge.data.images import load_image
from edgegauge.data.media import Media
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.data.tensor_files import Values, kind_by_suffix, kind_of, read_named, read_unshaped
from edgegauge.data.text.sentences import has_text_heading, holds_sentences, read_sentences
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.files.manifest import written_names
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import Shape, bytes_of, find_tensor
from edgegauge.worker.tensors import Array, Sample

Item = str | os.PathLike[str] | Array
# `[NAME=]FILE` texts, or tensor names mapped to files or arrays.
Given = Item | Sequence[Item] | Mapping[str, Item]

FLAGS = {"input": "--input", "output": "--expect"}
DATA_SET_FILE = re.compile(r"(input|output)_(\d+)\.pb")
CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


class Supplied:
    def __init__(
        self,
        given: Given,
        tensors: Sequence[Tensor],
        side: str,
        *,
        flag: str = "",
        most: int = limits.USER_SAMPLES,
        takes_text: bool = False,
        text_column: str | None = None,
    ) -> None:
        """With `takes_text`, a file of words holds sentences, and not flawed numbers."""
        self._tensors, self._side, self._flag = tensors, side, flag or FLAGS[side]
        self.most, self._takes_text, self._text_column = most, takes_text, text_column
        # Sentences and recordings, by the input that the user named, or "".
        self.media: dict[tuple[str, str], Media] = {}
        # After `samples`: those that begin a recording, and whether more were given than fit.
        self.starts = frozenset([0])
        self.is_cut = False
        # An image stays a path until the shape to resize it to is known.
        self._entries: dict[str, list[Values | Path]] = {}
        self.notes: list[str] = []
        try:
            for name, item in named_items(given):
                self._add(name, item)
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None

    @property
    def names(self) -> list[str]:
        encoded = (name for media in self.media.values() for name in media.names)
        return list(dict.fromkeys([*self._entries, *encoded]))

    def implied_shapes(self) -> dict[str, Shape]:
        firsts = {name: entries[0] for name, entries in self._entries.items()}
        return {
            tensor.name: shape
            for tensor in self._tensors
            if isinstance(first := firsts.get(tensor.name), Values)
            and (shape := fitting.implied_shape(first, tensor)) is not None
        }

    def samples(self, tensors: Sequence[Tensor], preprocessing: Preprocessing) -> list[Sample]:
        """`tensors` have their final shapes. One value for a tensor serves every sample."""
        columns = {
            t.name: self._column(t, preprocessing) for t in tensors if t.name in self._entries
        }
        for media in self.media.values():
            columns |= self._encoded_columns(media, tensors)
        counts = {name: len(column) for name, column in columns.items() if len(column) > 1}
        if len(set(counts.values())) > 1:
            found = ", ".join(f'{count} for "{name}"' for name, count in counts.items())
            raise InputError(
                f"{self._flag}: the counts of samples differ ({found}). Even them out."
            )
        return [
            {name: column[index % len(column)] for name, column in columns.items()}
            for index in range(max(map(len, columns.values())))
        ]

    def describe(self, tensor: Tensor, preprocessing: Preprocessing) -> str:
        for media in self.media.values():
            if tensor.name in media.names:
                return media.describe(tensor.name)
        first, *others = self._entries[tensor.name]
        more = f" and {len(others)} more" if others else ""
        if isinstance(first, Path):
            return f"{first.name}{more}: {preprocessing.describe(tensor)}"
        quantised = ", quantised" if tensor.quantization and not fitting.are_stored(first) else ""
        return f"{os.path.basename(first.origin)}{more}{quantised}"

    @property
    def has_images(self) -> bool:
        return any(isinstance(e, Path) for entries in self._entries.values() for e in entries)

    def _encoded_columns(self, media: Media, tensors: Sequence[Tensor]) -> dict[str, list[Array]]:
        if twice := [name for name in media.names if name in self._entries]:
            raise InputError(
                f'{self._flag}: "{twice[0]}" follows from {media.files[0].name}, and was also '
                "given. Leave it out; a recording's rate is set with --sample-rate."
            )
        samples, starts, is_cut = media.samples(tensors, self.most)
        self.starts |= starts
        self.is_cut |= is_cut
        return {name: [sample[name] for sample in samples] for name in media.names}

    def _column(self, tensor: Tensor, preprocessing: Preprocessing) -> list[Array]:
        convert = fitting.as_input if self._side == "input" else fitting.as_expected
        column: list[Array] = []
        # A stream may have many more frames than are checked, as long as they fit in memory.
        fitting_count = limits.SAMPLE_SET_BYTES // max(1, bytes_of(tensor))
        most = (
            self.most
            if self.most < limits.STREAM_FRAMES
            else min(self.most, max(limits.USER_SAMPLES, fitting_count))
        )
        for entry in self._entries[tensor.name]:
            if isinstance(entry, Values):
                arrays = fitting.split_samples(entry, tensor, self._side, most + 1)
                column += (convert(array, entry, tensor) for array in arrays)
            elif self._side == "output":
                raise InputError(f"--expect: {entry} is an image. Pass the output's numbers.")
            else:
                try:
                    column.append(load_image(entry, tensor, preprocessing))
                except InputError as error:
                    raise InputError(f"{entry} {error}") from None
            if len(column) > most:
                self.is_cut = True
                break
        return column[:most]

    def _add(self, name: str, item: Item) -> None:
        if isinstance(item, np.ndarray | np.generic):
            self._put(name, Values("the array", np.asarray(item)))
            return
        path = Path(item).expanduser()
        note_read(path)
        if not path.exists():
            raise InputError(f"{self._flag}: {path} does not exist. Name a file or a folder.")
        if not path.is_dir():
            self._add_file(name, path)
        elif sets := data_sets(path):
            note_read(*(file for folder in sets for file in folder.glob("*.pb")))
            for folder in sets[: self.most]:
                self._add_data_set(folder)
        else:
            for file in self._files_in(path):
                self._add_file(name, file)

    def _add_file(self, name: str, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{self._flag}: {path} is not a regular file. Save it to one first.")
        kind = kind_of(path)
        if kind == "image":
            images = [tensor for tensor in self._tensors if tensor.layout]
            self._put(name or (images[0].name if len(images) == 1 else ""), path)
        elif kind == "audio" and self._side == "output":
            raise InputError(f"--expect: {path} is a recording. Pass the output's numbers.")
        elif kind == "audio":
            self.media.setdefault((kind, name), Media(kind, name)).add(path, [path])
        elif kind == "text" and self._holds_sentences(name, path):
            texts, columns = read_sentences(path, self._text_column, self.most + 1)
            self.media.setdefault((kind, name), Media(kind, name)).add(path, texts, columns)
        elif kind in ("text", "raw", None):
            values = read_unshaped(path, kind, find_tensor(self._tensors, name, self._flag))
            self._put(name, values)
            if values.presumed:
                self.notes.append(
                    f"{path} is read as raw values, since it has the size of one tensor. Give it "
                    "the suffix .bin to say so."
                )
        else:
            self._add_entries(name, path, read_named(path, kind))

    def _holds_sentences(self, name: str, path: Path) -> bool:
        if self._side == "output":
            return False
        chosen = [find_tensor(self._tensors, name, self._flag)] if name else self._tensors
        # A string input takes each line as it is, unless the file is a table of texts.
        if all(tensor.dtype == "string" for tensor in chosen):
            return bool(self._text_column) or has_text_heading(path)
        has_tokens = any(t.role and t.role.kind == "index" for t in chosen)
        if self._text_column and (has_tokens or not name):
            return True
        return (self._takes_text or has_tokens) and holds_sentences(path)

    def _add_entries(self, name: str, path: Path, entries: dict[str, Values]) -> None:
        known = {key: values for key, values in entries.items() if self._is_tensor(key)}
        if name or not known:
            tensor = find_tensor(self._tensors, name, f"{self._flag} {path}")
            matching = [v for key, v in known.items() if key in (tensor.name, tensor.alias)]
            if not matching and len(entries) > 1:
                raise InputError(
                    f'{path} holds {", ".join(entries)}, and none is named "{tensor.name}". '
                    "Name each array after its tensor."
                )
            self._put(tensor.name, (matching or list(entries.values()))[0])
            return
        for key, values in known.items():
            self._put(key, values)
        if unused := [key for key in entries if key not in known]:
            self.notes.append(
                f"{path} also holds {', '.join(unused)}, which the model has no {self._side} for."
            )

    def _add_data_set(self, folder: Path) -> None:
        """ONNX's layout: input_0.pb, output_0.pb and so on, by name or else by position."""
        matches = [m for p in folder.iterdir() if (m := DATA_SET_FILE.fullmatch(p.name))]
        ours = {int(match[2]): folder / match[0] for match in matches if match[1] == self._side}
        if not ours:
            raise InputError(
                f"{self._flag}: {folder} has no {self._side}_0.pb. Name another folder."
            )
        for position, path in sorted(ours.items()):
            ((name, values),) = read_named(path, "pb").items()
            if not self._is_tensor(name) and position >= len(self._tensors):
                raise InputError(f"{path}: the model has only {len(self._tensors)} {self._side}s.")
            self._put(name if self._is_tensor(name) else self._tensors[position].name, values)

    def _files_in(self, folder: Path) -> list[Path]:
        """The files of the commonest kind, so that a label list beside images does no harm."""
        files = sorted(_visible_files(folder), key=_natural_order)
        kinds = Counter(kind for file in files if (kind := kind_by_suffix(file)))
        if not kinds:
            raise InputError(
                f"{self._flag}: {folder} holds no tensor or image file. edgegauge reads .npy, "
                ".npz, .pb, .csv, .txt, raw .bin, recordings and images."
            )
        commonest = max(kinds, key=lambda kind: (kinds[kind], kind != "text"))
        samples = [f for f in files if kind_by_suffix(f) == commonest]
        note_read(*samples)
        chosen = samples[: self.most]
        if len(chosen) < len(files):
            self.notes.append(f"{len(chosen)} of the {len(files)} files in {folder} are used.")
        return chosen

    def _is_tensor(self, name: str) -> bool:
        return any(name in (tensor.name, tensor.alias) for tensor in self._tensors)

    def _put(self, name: str, entry: Values | Path) -> None:
        tensor = find_tensor(self._tensors, name, self._flag)
        self._entries.setdefault(tensor.name, []).append(entry)


def data_sets(folder: Path) -> list[Path]:
    if any(DATA_SET_FILE.fullmatch(path.name) for path in folder.iterdir()):
        return [folder]
    return sorted(filter(Path.is_dir, folder.glob("test_data_set_*")), key=_natural_order)


def holds_data_sets(given: Given) -> bool:
    folders = [item for _, item in named_items(given) if isinstance(item, str | os.PathLike)]
    return bool(folders) and all(os.path.isdir(f) and data_sets(Path(f)) for f in folders)


def named_items(given: Given) -> Iterator[tuple[str, Item]]:
    if isinstance(given, Mapping):
        yield from given.items()
        return
    for item in [given] if isinstance(given, str | os.PathLike | np.ndarray) else given:
        if isinstance(item, str) and "=" in item and not os.path.exists(item):
            name, _, path = item.partition("=")
            yield name, path
        else:
            yield "", item


def _visible_files(folder: Path) -> Iterator[Path]:
    def is_visible(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in CLUTTER

    for parent, folders, names in os.walk(folder):
        written = written_names(parent)
        folders[:] = (name for name in folders if is_visible(name) and name not in written)
        yield from (Path(parent, n) for n in names if is_visible(n) and n not in written)


def _natural_order(path: Path) -> list[str]:
    """2.npy before 10.npy, so that inputs and expected outputs pair up as their maker counted."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]
