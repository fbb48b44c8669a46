"""Takes the user's home folder out of text that is made to be sent. Code still runs afterwards."""

import contextlib
import os
import pwd
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")

# Not within a longer path, but also straight after an option (-L), a colour code or a written \n.
BEFORE = r"(?:(?<![\w.~-])|(?<=\s-[A-Za-z])|(?<=[\[;\d]\dm)|(?<=\\[nt]))"
AFTER = r"(?![\w@+-]|\.\w)"
# The user's home there shows in the paths of pushed files.
ON_A_BOARD = r"/(?:home|Users)/[\w.@-]+(?=/\.cache/edgegauge-device)"
SHELL_PIECE = re.compile(r"""'[^']*'|"[^"]*"|[^'"]+|['"]""")
PYTHON_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
QUOTED_COMMAND = re.compile(r"(`[^`\n]*`)")


class Home:
    """This user's home folder under each of its names, and any `others`."""

    def __init__(self, others: Iterable[str] = ()) -> None:
        given = [os.path.expanduser("~"), *others]
        with contextlib.suppress(KeyError):
            given.append(pwd.getpwuid(os.getuid()).pw_dir)
        paths = [path for path in given if os.path.isabs(path)]
        names = {each.rstrip("/") for path in paths for each in (path, os.path.realpath(path))}
        # Also as shlex.quote writes them, e.g. with the apostrophe of o'brien.
        names |= {name.replace("'", "'\"'\"'") for name in names}
        known = map(re.escape, sorted(names - {""}, key=len, reverse=True))
        self._pattern = re.compile(f"{BEFORE}(?:{'|'.join([*known, ON_A_BOARD])}){AFTER}")

    def hide(self, text: str) -> str:
        """Write `~` for it. A command in backticks stays one that can be pasted."""
        if "`" not in text:
            return self._pattern.sub("~", text)
        pieces = enumerate(QUOTED_COMMAND.split(text))
        return "".join(
            f"`{self.hide_in_shell(each[1:-1])}`" if n % 2 else self._pattern.sub("~", each)
            for n, each in pieces
        )

    def hide_in_shell(self, command: str) -> str:
        """A shell expands `~` only at the start of a word, and nothing in single quotes."""
        # No command holds a NUL, so it can mark the places.
        marked, done = self._pattern.sub("\0", command), ""
        if marked == command:
            return command
        for piece in SHELL_PIECE.findall(marked):
            starts_word = not done[-1:].strip()
            if piece.startswith('"'):
                piece = piece.replace("\0", "${HOME}")
            elif piece.startswith("'\0/") and starts_word and piece.count("\0") == 1:
                piece = f"~/'{piece[3:]}"
            elif piece.startswith("'"):
                piece = piece.replace("\0", "'\"$HOME\"'")
            else:
                start = r"(?<!\S)" if starts_word else r"(?<=\s)"
                piece = re.sub(rf"{start}\0(?![^/\s])", "~", piece).replace("\0", '"$HOME"')
            done += piece
        return done

    def hide_in_python(self, code: str) -> str:
        def expanded(literal: re.Match[str]) -> str:
            hidden = self._pattern.sub("~", literal[0])
            is_path = hidden != literal[0] and hidden[1] == "~"
            return f"os.path.expanduser({hidden})" if is_path else hidden

        hidden = PYTHON_STRING.sub(expanded, code)
        needs_import = hidden != code and "import os" not in code.splitlines()
        return self._pattern.sub("~", f"import os\n{hidden}" if needs_import else hidden)

    def hide_all(self, value: Value) -> Value:
        """Return a copy of a struct with it hidden in every text, however deep."""
        hidden: Value = self._hidden(value)
        return hidden

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.hide(value) if "/" in value else value
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value)
            return msgspec.structs.replace(value, **{k: self._hidden(v) for k, v in fields.items()})
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(each) for key, each in value.items()}
        if isinstance(value, list | tuple) and not _holds_numbers(value):
            items = map(self._hidden, value)
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value


def _holds_numbers(values: object) -> bool:
    """A record has millions of samples in lists, which need no visit."""
    while isinstance(values, list) and values:
        values = values[0]
    return isinstance(values, int | float)
