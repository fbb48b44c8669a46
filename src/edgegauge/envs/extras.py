"""Packages that only one command needs, and so are in an extra."""

import importlib.util
from typing import NamedTuple

from edgegauge.errors import InputError


class Extra(NamedTuple):
    name: str
    module: str
    # As pyproject.toml has it. The advice names this, since edgegauge itself is on no index.
    requirement: str

    def require(self, purpose: str) -> None:
        if not importlib.util.find_spec(self.module):
            raise InputError(
                f"{purpose} needs edgegauge's `{self.name}` extra, which is not installed. "
                f"Run `pip install '{self.requirement}'`."
            )


TOKENIZERS = Extra("llm", "tokenizers", "tokenizers>=0.21,<1")
