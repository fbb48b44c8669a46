"""Writes the inputs of a replay to one file, from which a worker reads a call at a time."""

import secrets
import shutil
import weakref
from collections.abc import Iterable

import numpy as np

from edgegauge.envs.folders import cache_folder
from edgegauge.errors import EdgegaugeError
from edgegauge.worker.tensors import Array, Sample, encode


class CallFile:
    """The file holds the user's data, and is removed with this object."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        # For each input: its values in the call before, and where they are.
        latest: dict[str, tuple[Array, int]] = {}
        lines = []
        # In the cache, since /tmp is often memory too. `cache --prune` removes what a kill leaves.
        self.path = cache_folder() / "calls" / secrets.token_hex(12) / "calls.bin"
        try:
            self.path.parent.mkdir(0o700, parents=True)
            weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)
            with self.path.open("wb") as file:
                for number, sample in enumerate(samples):
                    for name, values in sample.items():
                        dtype, data = encode(values)
                        if name not in latest or not np.array_equal(latest[name][0], values):
                            latest[name] = values, file.tell()
                            file.write(data)
                        shape = ",".join(map(str, values.shape))
                        lines.append(
                            f"{latest[name][1]} {number} {dtype} [{shape}] {len(data)} {name}\0"
                        )
        except OSError as error:
            raise EdgegaugeError(
                f"the calls to replay cannot be kept in {cache_folder()}: {error.strerror}. Free "
                "some space, or set EDGEGAUGE_CACHE_DIR to a folder that has more."
            ) from None
        self.index = "".join(lines).encode()
