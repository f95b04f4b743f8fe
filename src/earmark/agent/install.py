"""Writing the systemd unit and the libvirt hook, both tied to the Python that runs now."""

import shlex
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from earmark.agent.settings import DEFAULT_STATE_DIR, load_settings
from earmark.errors import InvalidInput


def install(root: Path, settings_file: Path) -> list[Path]:
    unit = root / "etc/systemd/system/earmark-agent.service"
    hook = root / "etc/libvirt/hooks/qemu.d/earmark"
    state_dir = load_settings(settings_file).state_dir if settings_file.exists() else DEFAULT_STATE_DIR
    words = {"PYTHON": sys.executable, "SETTINGS": str(settings_file.absolute()), "STATE_DIR": state_dir}
    _write(unit, "earmark-agent.service", 0o644, words, _systemd_word)
    _write(hook, "qemu-hook", 0o755, words, shlex.quote)
    return [unit, hook]


def _write(path: Path, template: str, mode: int, words: dict[str, str], quote: Callable[[str], str]) -> None:
    text = files("earmark.agent").joinpath(template).read_text()
    for name, word in words.items():
        text = text.replace(f"@{name}@", quote(word))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # libvirt may run the hook at any moment, so it is replaced whole. It runs all that is in qemu.d.
        draft = path.parent.parent / f".{path.name}.new"
        draft.write_text(text)
        draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None


def _systemd_word(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$"), ("\n", "\\n")):
        word = word.replace(special, escaped)
    return f'"{word}"'
