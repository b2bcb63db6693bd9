"""Write into a user's folder, replacing nothing but what we wrote there and nobody has changed since.

A hidden record beside each set of files holds their digests. Files are drafted apart and then moved into
place, and during the move the record allows both the old and the new. So a kill at any moment leaves every
file whole and known.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesrank.errors import InputError

FORMAT, FORMAT_VERSION = "bayesrank-outputs", 1
_RECORD = ".bayesrank"
_TEXT = (".csv", ".json", ".md", ".svg", ".tex")


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    if path.suffix.lower() in _TEXT:  # git may convert the ends of lines
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:32]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _holds_something(path: Path) -> bool:
    """An empty file, such as mktemp makes, has nothing to lose."""
    return path.is_symlink() or (path.exists() and (not path.is_file() or path.stat().st_size > 0))


@contextmanager
def _drafts_in(folder: Path) -> Iterator[Path]:
    """A place from which a file moves into the folder whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bayesrank-drafts-", dir=folder) as drafts:
        yield Path(drafts)


def _move(draft: Path, path: Path) -> None:
    with suppress(OSError):  # what the user made private stays so
        shutil.copymode(path, draft)
    os.replace(draft, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. If all goes well, that file takes the place of ``path``, whatever is there."""
    with _drafts_in(path.parent) as drafts:
        yield drafts / path.name
        _move(drafts / path.name, path)


class Outputs:
    """A named set of our files in a folder."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.record = folder, folder / f".{name}{_RECORD}"

    def recorded(self) -> dict[str, list[str]]:
        """The digests that each file may have."""
        if not _holds_something(self.record):
            return {}
        with suppress(ValueError, TypeError, KeyError):
            stored = json.loads(self.record.read_bytes())
            if (stored["format"], stored["format_version"]) == (FORMAT, FORMAT_VERSION):
                return {name: list(digests) for name, digests in dict(stored["files"]).items()}
        raise InputError(f"{self.record} is damaged or from a newer bayesrank. Move it away, or upgrade.")

    def _note(self, files: Mapping[str, object]) -> None:
        # Read again at the last moment, for another process may be writing other files of the set.
        stored = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": {**self.recorded(), **files}}
        with replacing(self.record) as draft:
            draft.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")

    def foreign(self, names: Iterable[str]) -> list[str]:
        known = self.recorded()
        present = [name for name in names if _holds_something(self.folder / name)]
        return [
            name for name in present if name not in known or _digest(self.folder / name) not in known[name]
        ]

    def check(self, names: Iterable[str]) -> None:
        """Stop unless all these files may be written."""
        if foreign := self.foreign(names):
            raise InputError(
                f"This would replace {', '.join(foreign)} in {self.folder}, which bayesrank has no record of "
                "writing or which changed since. Move or delete what is named, or write elsewhere."
            )

    def adopt_copies(self, drafts: Path) -> None:
        """Record the files that are just what we would write."""
        unknown = {name: _digest(self.folder / name) for name in self.foreign(os.listdir(drafts))}
        if copies := {name: [digest] for name, digest in unknown.items() if digest == _digest(drafts / name)}:
            self._note(copies)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A folder to write in. If all goes well, its files take their places."""
        with _drafts_in(self.folder) as drafts:
            yield drafts
            new = {file.name: _digest(file) for file in sorted(drafts.iterdir())}
            self.adopt_copies(drafts)
            self.check(new)
            known = self.recorded()
            self._note({name: [*known.get(name, []), digest] for name, digest in new.items()})
            for name in new:
                _move(drafts / name, self.folder / name)
            self._note({name: [digest] for name, digest in new.items()})
