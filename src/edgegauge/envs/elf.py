"""What a shared library was built for, needs and exports."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from edgegauge.envs.platforms import Platform

MACHINES = {"EM_AARCH64": "aarch64", "EM_X86_64": "x86_64"}


class SharedObject(NamedTuple):
    path: Path
    platform: Platform
    needs: list[str]
    # Those of the symbols asked about.
    exports: set[str]


def read_shared_object(path: Path, symbols: Iterable[str] = ()) -> SharedObject | None:
    """None for a file that is no whole ELF file with a dynamic section."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            dynamic = next(elf.iter_sections("SHT_DYNAMIC"), None)
            index = next(elf.iter_sections("SHT_GNU_HASH"), None)
            index = index or next(elf.iter_sections("SHT_HASH"), None)
            if not dynamic or not index:
                return None
            needs = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]
            found = {name: index.get_symbol(name) for name in symbols}
        except ELFError:
            return None
    exports = {name for name, entry in found.items() if entry and entry["st_shndx"] != "SHN_UNDEF"}
    # glibc's is libc.so.6.
    system = "android" if "libc.so" in needs else "linux"
    machine = MACHINES.get(elf["e_machine"], str(elf["e_machine"]).removeprefix("EM_").lower())
    return SharedObject(path, Platform(system, machine), needs, exports)
