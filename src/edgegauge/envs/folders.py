"""Where edgegauge keeps things. The cache can be deleted at any time; the data is the user's."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return _folder("EDGEGAUGE_CACHE_DIR", platformdirs.user_cache_path("edgegauge"))


def environments_folder() -> Path:
    return _folder("EDGEGAUGE_ENVS_DIR", cache_folder() / "envs")


def records_folder() -> Path:
    return _folder("EDGEGAUGE_DATA_DIR", platformdirs.user_data_path("edgegauge")) / "records"


def lab_folder() -> Path:
    return records_folder().with_name("lab")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
