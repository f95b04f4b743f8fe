from pathlib import Path

import msgspec
import pytest

from earmark import InvalidInput, TooLarge
from earmark.files.description import Description


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The body that files of these names and contents give, as plain data."""
    monkeypatch.chdir(tmp_path)

    def body(name, content, *more, kind=None, encoding=None, columns=None):
        description = Description(encoding, columns)
        for file, data in zip((name, *more[::2]), (content, *more[1::2]), strict=True):
            Path(file).write_bytes(data if isinstance(data, bytes) else data.encode())
            list(description.read(Path(file), kind))
        return msgspec.to_builtins(description.spec)

    return body


@pytest.fixture
def refusal(read):
    def detail(*files, **options):
        with pytest.raises((InvalidInput, TooLarge)) as raised:
            read(*files, **options)
        return raised.value.detail

    return detail
