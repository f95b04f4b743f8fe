"""Writing the systemd unit and the libvirt hook, both tied to the Python that runs now."""

import shlex
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from earmark.agent.settings import DEFAULT_STATE_DIR, load_settings
from earmark.errors import InvalidInput

UNIT = "etc/systemd/system/earmark-agent.service"
HOOK = "etc/libvirt/hooks/qemu.d/earmark"


def install(root: Path, settings_file: Path) -> list[Path]:
    written = texts(settings_file)
    _write(root / UNIT, written[UNIT], 0o644)
    _write(root / HOOK, written[HOOK], 0o755)
    return [root / UNIT, root / HOOK]


def texts(settings_file: Path) -> dict[str, str]:
    state_dir = load_settings(settings_file).state_dir if settings_file.exists() else DEFAULT_STATE_DIR
    words = {"PYTHON": sys.executable, "SETTINGS": str(settings_file.absolute()), "STATE_DIR": state_dir}
    return {
        UNIT: _filled("earmark-agent.service", words, _systemd_word),
        HOOK: _filled("qemu-hook", words, shlex.quote),
    }


def _filled(template: str, words: dict[str, str], quote: Callable[[str], str]) -> str:
    text = files("earmark.agent").joinpath(template).read_text()
    for name, word in words.items():
        text = text.replace(f"@{name}@", quote(word))
    return text


def _write(path: Path, text: str, mode: int) -> None:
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
