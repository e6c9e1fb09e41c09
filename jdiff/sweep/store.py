"""A sweep's folder. Every file in it is either complete or absent, whenever the run stops."""

import dataclasses
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.atomic import write_atomically, write_netcdf
from jdiff.sweep.grid import Plan
from jdiff.sweep.parts import Parts

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1


class Store:
    """`sweep.json` says whose folder it is; `chunks/` fills up, then gives way to `results.nc`."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint = folder, fingerprint
        self.results = folder / "results.nc"
        self._manifest, self._chunks = folder / "sweep.json", folder / "chunks"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock with the process, so a kill leaves none."""
        import filelock

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {self.folder}.") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{self.folder} cannot hold results: {error.strerror}.") from None
        with lock:
            yield

    def stored_plan(self) -> Plan | None:
        """The plan of an earlier run of this sweep. Anything else's folder is refused."""
        remedy = "Choose another folder, or delete its sweep.json, results.* and chunks."
        if not self._manifest.exists():
            for path in (self._chunks, *self.folder.glob("results.*")):
                if path.exists():
                    raise InputError(
                        f"{path} belongs to something else. Move it, or choose another folder."
                    )
            return None
        try:
            manifest = json.loads(self._manifest.read_bytes())
            if manifest["format_version"] != FORMAT_VERSION:
                raise InputError(f"{self.folder} has another version's format. {remedy}")
            if manifest["fingerprint"] != self.fingerprint:
                owner = "another config's results, or those of other data or another jdiff"
                raise InputError(f"{self.folder} holds {owner}. {remedy}")
            plan = manifest["plan"]
            return Plan(**plan | {"shape": tuple(plan["shape"]), "tile": tuple(plan["tile"])})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise InputError(f"{self._manifest} is damaged or not jdiff's. {remedy}") from None

    def begin(self, plan: Plan) -> None:
        """Claim the folder for this sweep."""
        manifest = {"format_version": FORMAT_VERSION, "fingerprint": self.fingerprint}
        text = json.dumps(manifest | {"plan": dataclasses.asdict(plan)}, indent=1)
        write_atomically(self._manifest, text.encode())
        self._chunks.mkdir(exist_ok=True)

    def finished_chunks(self) -> set[int]:
        """The chunks that are stored and pass their checksums."""
        return {int(path.stem) for path in self._chunks.glob("[0-9]*.npz") if _is_sound(path)}

    def save_chunk(self, index: int, parts: Parts) -> None:
        arrays = {
            json.dumps([*slot, position]): array
            for slot, state in parts.items()
            for position, array in enumerate(state)
        }
        buffer = io.BytesIO()
        np.savez(buffer, np.array(list(arrays)), *arrays.values())
        write_atomically(self._chunks / f"{index:06}.npz", buffer.getbuffer())

    def load_chunk(self, index: int) -> Parts:
        parts: Parts = {}
        with np.load(self._chunks / f"{index:06}.npz") as file:
            labels, *arrays = file.values()
        for label, array in zip(labels, arrays, strict=True):
            name, reducer, _ = json.loads(label)
            parts[name, reducer] = (*parts.get((name, reducer), ()), array)
        return parts

    def save_results(self, results: "xr.Dataset") -> None:
        write_netcdf(self.results, results)

    def load_results(self) -> "xr.Dataset":
        import xarray as xr

        try:
            return xr.load_dataset(self.results, engine="h5netcdf")
        except OSError:
            raise InputError(f"{self.results} is damaged. Delete it to compute it again.") from None

    def drop_chunks(self) -> None:
        shutil.rmtree(self._chunks, ignore_errors=True)


def _is_sound(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
