import pandas as pd
import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def columns(saved):
    """Save named columns as CSV, with any text after them, and return the path."""

    def save(named, after=""):
        frame = pd.DataFrame({name: list(map(str, cells)) for name, cells in named.items()})
        return saved(frame.to_csv(index=False) + after)

    return save
