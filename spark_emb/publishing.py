"""Write a folder so that it appears whole, and replaces only an earlier folder of its own kind."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spark_emb.errors import ModelError
from spark_emb.storage import Place


@dataclass(frozen=True)
class FolderKind:
    """Its manifest is written last, says what `format` the folder is, and lists the folder's `files`."""

    noun: str
    manifest_name: str
    format: str

    def manifest(self, folder: Place) -> dict[str, Any] | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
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

    def check(self, target: Place, overwrite: bool) -> None:
        """Fail now, rather than after the work, if the folder could not be written."""
        self._replaceable(target, overwrite)
        with self.staging(target) as staged:
            (staged / "probe").write_json({})

    @contextlib.contextmanager
    def staging(self, target: Place) -> Iterator[Place]:
        staged = target.beside(f"{uuid.uuid4().hex[:12]}.staged")
        try:
            yield staged
        except OSError as error:
            raise ModelError(f"Cannot write {target}: {error.strerror or error}.") from error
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
        try:
            for name in manifest["files"]:
                (staged / name).move_to(target / name)
            if earlier:
                earlier = self.manifest(target) or earlier
                (target / self.manifest_name).write_json(manifest)
            elif not (target / self.manifest_name).create_json(manifest):
                raise ModelError(f"Another job wrote {target} first. Its {self.noun} stands.")
        finally:
            current = (self.manifest(target) or {"files": ()})["files"]
            for name in (*manifest["files"], *(earlier["files"] if earlier else ())):
                if name not in current:
                    (target / name).delete()
