"""Files that are either complete or absent, whenever the process stops."""

import io
import os
import threading
from pathlib import Path
from typing import Any


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace a file in one step, once its content is on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_native_id()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_netcdf(path: Path, data: Any) -> None:
    """`write_atomically`, for an xarray Dataset or DataTree."""
    write_atomically(path, as_netcdf(data))


def as_netcdf(data: Any) -> memoryview:
    # HDF5 does not recover from a full disk, so it writes to memory.
    buffer = io.BytesIO()
    data.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getbuffer()
