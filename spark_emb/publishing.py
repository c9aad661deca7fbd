"""Write a folder so that it appears whole, and replaces only an earlier folder of its own kind."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import ModelError
from spark_emb.storage import Place

_INTENT = ".spark-emb-intent"


@contextlib.contextmanager
def naming_failures(target: Place) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot write {target}: {os.strerror(error.errno) if error.errno else error}.") from error


@dataclass(frozen=True)
class FolderKind:
    """Its manifest is written last, says what `format` the folder is, and lists the folder's `files`."""

    noun: str
    manifest_name: str
    format: str

    def manifest(self, folder: Place) -> dict[str, Any] | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
            found = (folder / self.manifest_name).read_json()
            if isinstance(found, dict) and found.get("format") == self.format:
                return found
        return None

    def _replaceable(self, target: Place, overwrite: bool) -> dict[str, Any] | None:
        names = target.names()
        if not names:
            return None
        earlier = self.manifest(target)
        if earlier is None:
            raise ModelError(
                f"{target} exists and is not a {self.noun}, so it is never replaced. Choose another output."
            )
        if not overwrite:
            raise ModelError(f"{target} already holds a {self.noun}. Pass --overwrite, or choose another output.")
        ours = {self.manifest_name, *(name.partition("/")[0] for name in earlier["files"])}
        if foreign := [name for name in names if name not in ours and not name.startswith(".")]:
            raise ModelError(f"{target} holds {foreign[0]}, which is no part of the {self.noun}. Move it away first.")
        return earlier

    def _drop_unlisted(self, target: Place, intent: Place, names: list[str]) -> None:
        current = self.manifest(target)
        for name in names:
            if current is None or name not in current["files"]:
                (target / name).delete()
        for folder in {name.partition("/")[0] for name in names}:
            if not (target / folder).names():
                (target / folder).delete()
        intent.delete()

    def _undo_unfinished(self, target: Place) -> None:
        """Clear away what a run left when it was killed while moving its files in."""
        for name in target.names():
            if name.startswith(".") and name.endswith(_INTENT):
                self._drop_unlisted(target, target / name, (target / name).read_json())

    def check(self, target: Place, overwrite: bool) -> None:
        """Fail now, rather than after the work, if the folder could not be written."""
        self._undo_unfinished(target)
        self._replaceable(target, overwrite)
        with self.staging(target) as staged:
            (staged / "probe").write_json({})

    @contextlib.contextmanager
    def staging(self, target: Place) -> Iterator[Place]:
        staged = target.beside(f"{uuid.uuid4().hex[:12]}.staged")
        try:
            with naming_failures(target):
                yield staged
        finally:
            with contextlib.suppress(OSError):
                staged.delete()

    def publish(self, staged: Place, target: Place, manifest: dict[str, Any], overwrite: bool) -> None:
        """The files' names must be unique to this run."""
        manifest = {"format": self.format, **manifest}
        (staged / self.manifest_name).write_json(manifest)
        self._replaceable(target, overwrite)
        if target.files.swap_in(staged.path, target.path, overwrite):
            return
        # No atomic rename here: add the new files, switch the manifest, and drop the files that it does not list.
        earlier = self._replaceable(target, overwrite)
        names = [*manifest["files"], *(earlier["files"] if earlier else ())]
        intent = target / f".{uuid.uuid4().hex[:12]}{_INTENT}"
        intent.write_json(names)
        try:
            for name in manifest["files"]:
                (staged / name).move_to(target / name)
            if earlier and intent.exists():
                names += (self.manifest(target) or earlier)["files"]
                (target / self.manifest_name).write_json(manifest)
            elif not (intent.exists() and (target / self.manifest_name).create_json(manifest)):
                raise ModelError(f"Another job is writing {target}, or wrote it first.")
        finally:
            self._drop_unlisted(target, intent, names)
