"""A suite's finished work: one record for each model on each target, each written whole or not."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from edgegauge.engine.saving import load_record, save_record
from edgegauge.envs.cache import key_of
from edgegauge.envs.folders import records_folder
from edgegauge.errors import InputError
from edgegauge.record.files import new_path, to_json, write_atomically
from edgegauge.record.schema import Record

HEAD = "head"


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def begin(self, record: Record, *, resume: bool) -> None:
        """Gives the record its file, which stays the same however often the suite is resumed."""
        head = self.read(HEAD)
        if head and resume:
            if head.edgegauge == record.edgegauge:
                record.created, record.path = head.created, head.path
                return
            record.warnings.append(
                f"the earlier run of this suite was made by edgegauge {head.edgegauge}, so it was "
                f"not resumed: {record.edgegauge} measures everything again, in a new record."
            )
        if head and head.path and not Path(head.path).exists():
            self._rescue(head, record)
        if self._folder.exists():
            # In one step, so that a kill cannot leave half of the old work to be resumed.
            shutil.rmtree(self._folder.rename(self._folder.with_suffix(f".{secrets.token_hex(4)}")))
        self._folder.mkdir()
        record.path = str(new_path(record, records_folder()))
        self.write(HEAD, record)

    def read(self, key: str) -> Record | None:
        path = self._folder / f"{key}.json"
        return load_record(path) if path.exists() else None

    def write(self, key: str, record: Record) -> None:
        write_atomically(self._folder / f"{key}.json", to_json(record))

    def _rescue(self, head: Record, record: Record) -> None:
        paths = (path for path in self._folder.glob("*.json") if path.stem != HEAD)
        if pieces := [load_record(path) for path in paths]:
            merge(head, pieces)
            head.interrupted = True
            save_record(head)
            is_resumable = head.edgegauge == record.edgegauge
            hint = "; --resume would have continued it" if is_resumable else ""
            record.warnings.append(
                f"an unfinished run of this suite was saved as {head.path}{hint}."
            )


def merge(record: Record, pieces: Sequence[Record]) -> None:
    record.machines = list({m.target: m for piece in pieces for m in piece.machines}.values())
    record.models = [model for piece in pieces for model in piece.models]
    record.rows = [row for piece in pieces for row in piece.rows]
    record.errors = list(dict.fromkeys(text for piece in pieces for text in piece.errors))
    record.warnings = list(
        dict.fromkeys(text for piece in (record, *pieces) for text in piece.warnings)
    )


@contextlib.contextmanager
def open_journal(suite: Path) -> Iterator[Journal]:
    folder = records_folder().with_name("journals") / key_of(str(suite.resolve()))
    with contextlib.ExitStack() as stack:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder.with_suffix(".lock"), timeout=0))
        except filelock.Timeout:
            raise InputError(
                f"{suite} is being run by another process. Wait for that to end."
            ) from None
        except OSError as error:
            raise InputError(
                f"no journal can be kept in {folder.parent}: {error.strerror}. Set "
                "EDGEGAUGE_DATA_DIR."
            ) from None
        yield Journal(folder)
