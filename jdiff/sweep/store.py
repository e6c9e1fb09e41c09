"""A sweep's folder. Every file in it is either complete or absent, whenever the run stops."""

import dataclasses
import io
import json
import logging
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.atomic import write_atomically, write_netcdf
from jdiff.runtime.version import VERSION
from jdiff.sweep.grid import Plan
from jdiff.sweep.parts import Parts

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
FIRST_VERSION = "0.1.0"


class Manifest(NamedTuple):
    """Whose folder it is. The first release wrote no `version`."""

    fingerprint: str
    version: str | None
    plan: Plan


class Store:
    """`sweep.json` says whose folder it is; `chunks/` fills up, then gives way to `results.nc`.

    `summaries-N.npz` holds the summaries' states after N replicates, so that more can be added.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.results = folder, folder / "results.nc"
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

    def manifest(self) -> Manifest | None:
        """That of an earlier sweep. Anything else's folder is refused."""
        if not self._manifest.exists():
            for path in (self._chunks, *self.folder.glob("results.*"), *self._all_states()):
                if path.exists():
                    raise InputError(
                        f"{path} belongs to something else. Move it, or choose another folder."
                    )
            return None
        try:
            manifest = json.loads(self._manifest.read_bytes())
            if manifest["format_version"] != FORMAT_VERSION:
                raise self.refusal("has another version's format")
            plan = manifest["plan"]
            plan = Plan(**plan | {"shape": tuple(plan["shape"]), "tile": tuple(plan["tile"])})
            return Manifest(manifest["fingerprint"], manifest.get("version"), plan)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise self.refusal("has a sweep.json that is damaged or not jdiff's") from None

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.folder} {cause}. Choose another folder, or empty this one.")

    def begin(self, fingerprint: str, plan: Plan) -> None:
        """Claim the folder for a sweep. Chunks of any other plan go first."""
        self._drop_chunks()
        manifest = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        manifest |= {"version": VERSION, "plan": dataclasses.asdict(plan)}
        write_atomically(self._manifest, json.dumps(manifest, indent=1).encode())

    def finished_chunks(self) -> set[int]:
        """The chunks that are stored and pass their checksums."""
        return {int(path.stem) for path in self._chunks.glob("[0-9]*.npz") if _is_sound(path)}

    def save_chunk(self, index: int, parts: Parts) -> None:
        self._chunks.mkdir(exist_ok=True)
        _save(self._chunks / f"{index:06}.npz", parts)

    def load_chunk(self, index: int) -> Parts:
        return _load(self._chunks / f"{index:06}.npz")

    def load_states(self, replicates: int) -> Parts:
        """Nothing, if they were too large to keep or are damaged."""
        path = self._states(replicates)
        return _load(path) if path.exists() and _is_sound(path) else {}

    def finish(self, results: "xr.Dataset", states: Parts, replicates: int) -> None:
        """Save the results, and only then remove what they replace."""
        if states:
            _save(self._states(replicates), states)
        write_netcdf(self.results, results)
        self.tidy(replicates)

    def tidy(self, replicates: int) -> None:
        self._drop_chunks()
        for path in set(self._all_states()) - {self._states(replicates)}:
            path.unlink()

    def load_results(self) -> "xr.Dataset | None":
        import xarray as xr

        if not self.results.exists():
            return None
        with suppress(OSError, ValueError):
            # Seconds reach any century, and finer times keep their own unit.
            dates = xr.coders.CFDatetimeCoder(time_unit="s")
            results = xr.load_dataset(self.results, engine="h5netcdf", decode_times=dates)
            if "replicates" in results.attrs:
                return results
        raise InputError(f"{self.results} is damaged or changed. Delete it to compute it again.")

    def _states(self, replicates: int) -> Path:
        return self.folder / f"summaries-{replicates}.npz"

    def _all_states(self) -> list[Path]:
        return [x for x in self.folder.glob("summaries-*.npz") if x.stem[10:].isdigit()]

    def _drop_chunks(self) -> None:
        shutil.rmtree(self._chunks, ignore_errors=True)


def note_version(store: Store, version: str) -> None:
    logging.getLogger("jdiff").warning(
        "The results in %s were computed by jdiff %s, and are kept as they are.",
        *(store.folder, version),
    )


def _save(path: Path, parts: Parts) -> None:
    arrays = {
        json.dumps([*slot, position]): array
        for slot, state in parts.items()
        for position, array in enumerate(state)
    }
    buffer = io.BytesIO()
    np.savez(buffer, np.array(list(arrays)), *arrays.values())
    write_atomically(path, buffer.getbuffer())


def _load(path: Path) -> Parts:
    parts: Parts = {}
    with np.load(path) as file:
        labels, *arrays = file.values()
    for label, array in zip(labels, arrays, strict=True):
        name, reducer, _ = json.loads(label)
        parts[name, reducer] = (*parts.get((name, reducer), ()), array)
    return parts


def _is_sound(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
