"""An existing placement.conf, read by oslo.config as Placement reads it."""

import dataclasses
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from earmark.api.cors import Cors
from earmark.errors import InvalidInput, did_you_mean
from earmark.files.text import read_text
from earmark.openstack.placement.routing import PlacementSettings

if TYPE_CHECKING:
    from oslo_config import cfg


@dataclass(frozen=True)
class EarmarkSection:
    """The section [earmark], which stock Placement ignores. Each option stands in for a flag of `serve`."""

    database: str | None = None
    listen: str | None = None
    native_listen: str | None = None
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None


@dataclass(frozen=True)
class PlacementConf:
    """What Earmark takes from the file. `oslo` is for the libraries that read their own sections.

    `database` is stock Placement's. `oslo_logs` says that the file sets where or how the log is written.
    `warnings` are about values that were ignored.
    """

    oslo: "cfg.ConfigOpts | None" = None
    auth_strategy: Literal["keystone", "noauth2"] | None = None
    database: str | None = None
    cors: Cors = dataclasses.field(default_factory=Cors)
    proxy_headers: bool = False
    settings: PlacementSettings = dataclasses.field(default_factory=PlacementSettings)
    earmark: EarmarkSection = EarmarkSection()
    debug: bool = False
    oslo_logs: bool = False
    warnings: tuple[str, ...] = ()


_OWN_OPTIONS = [field.name for field in dataclasses.fields(EarmarkSection)]
_PATHS = ("token_file", "tls_cert", "tls_key")
_LOG_DESTINATIONS = ("log_config_append", "log_file", "log_dir", "use_syslog", "use_journal", "use_json")
_LOG_FORMATS = ("use_stderr", "log_date_format", "logging_default_format_string", "default_log_levels")


def read_conf(files: Sequence[Path]) -> PlacementConf:
    """Later files win. Each is followed by the *.conf in the directory FILE.d, if there is one."""
    if not files:
        return PlacementConf()
    try:
        from oslo_config import cfg
        from oslo_log import _options as log_options
        from oslo_log import log
        from oslo_policy import opts as policy_options
    except ImportError:
        raise InvalidInput('--config-file needs the `openstack` extra: pip install ".[openstack]"') from None
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    # Some were registered as flags, and oslo.config ends the process if a flag's value is invalid.
    logging_options = [option for _, options in log_options.list_opts() for option in options]
    conf.unregister_opts(logging_options)
    conf.register_opts(logging_options)
    for group, options in (*_options().items(), *policy_options.list_opts()):
        conf.register_opts(options, group=group)
    paths = [path for file in files for path in (file, *sorted(Path(f"{file}.d").glob("*.conf")))]
    with tempfile.TemporaryDirectory() as folder:
        # oslo.config reads only the locale's encoding, so it is given copies.
        copies = [Path(folder, f"{number}.conf") for number in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            _write_copy(path, copy)
        try:
            conf([], "placement", default_config_files=list(map(str, copies)), default_config_dirs=[])
            _anchor_policy(conf, [file.absolute().parent for file in reversed(files)])
            return _summary(conf, _reset_invalid(conf, logging_options))
        except cfg.Error as error:
            detail = str(error)
            for path, copy in zip(paths, copies, strict=True):
                detail = detail.replace(str(copy), str(path))
            raise InvalidInput(f"Cannot use {', '.join(map(str, files))}: {detail}") from None


def _options() -> dict[str, list[Any]]:
    from oslo_config import cfg

    cors = Cors()
    lists = ("allowed_origin", "allow_methods", "allow_headers", "expose_headers")
    return {
        "api": [cfg.StrOpt("auth_strategy", choices=("keystone", "noauth2"), deprecated_group="DEFAULT")],
        "placement_database": [
            cfg.StrOpt("connection", secret=True),
            cfg.StrOpt("connection_parameters", secret=True),
        ],
        "earmark": [cfg.StrOpt(name, secret=name == "database") for name in _OWN_OPTIONS],
        "placement": [
            cfg.BoolOpt("randomize_allocation_candidates"),
            cfg.IntOpt("max_allocation_candidates", min=-1),
            cfg.StrOpt("incomplete_consumer_project_id"),
            cfg.StrOpt("incomplete_consumer_user_id"),
        ],
        "oslo_middleware": [cfg.BoolOpt("enable_proxy_headers_parsing", default=False)],
        "cors": [
            *(cfg.ListOpt(name, default=list(getattr(cors, name))) for name in lists),
            cfg.BoolOpt("allow_credentials", default=cors.allow_credentials),
            cfg.IntOpt("max_age", default=cors.max_age),
        ],
    }


def _reset_invalid(conf: "cfg.ConfigOpts", options: "list[cfg.Opt]") -> tuple[str, ...]:
    """Give each option whose value is invalid its default, and return a warning for each."""
    from oslo_config import cfg

    warnings = []
    for option in options:
        try:
            conf[option.dest]
        except cfg.Error as error:
            warnings.append(f"Ignoring [DEFAULT] {option.dest}: {error.__context__ or error}")
            conf.set_override(option.dest, option.default)
    return tuple(warnings)


def _summary(conf: "cfg.ConfigOpts", warnings: tuple[str, ...]) -> PlacementConf:
    # To Placement, -1 candidates means no cap. Here the built-in one then stands.
    settings = {name: value for name, value in conf.placement.items() if value not in (None, "", -1, 0)}
    cors: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in conf.cors.items()}
    # Keystone is Placement's default, but a file that does not configure it cannot mean it.
    implied: Any = "keystone" if "keystone_authtoken" in conf.list_all_sections() else None
    return PlacementConf(
        conf,
        conf.api.auth_strategy or implied,
        _database_url(conf),
        Cors(**{name: value for name, value in cors.items() if value is not None}),
        bool(conf.oslo_middleware.enable_proxy_headers_parsing),
        PlacementSettings(**settings),
        _earmark_section(conf),
        conf.debug,
        any(conf[name] for name in _LOG_DESTINATIONS) or any(_is_set(conf, name) for name in _LOG_FORMATS),
        warnings,
    )


def _earmark_section(conf: "cfg.ConfigOpts") -> EarmarkSection:
    """oslo.config passes over a mistyped option, which here would mean serving another database."""
    # It has no public way to list what a section holds.
    parsed: Any = conf._namespace
    for sections in parsed._normalized:
        for name in sections.get("earmark", {}).keys() - _OWN_OPTIONS:
            raise InvalidInput(f"[earmark] has no option {name!r}.{did_you_mean(name, _OWN_OPTIONS)}")
    given: dict[str, Any] = {name: value for name, value in conf.earmark.items() if value}
    given |= {name: Path(given[name]) for name in _PATHS if name in given}
    return EarmarkSection(**given)


def _is_set(conf: "cfg.ConfigOpts", name: str) -> bool:
    location = conf.get_location(name)
    return location is not None and bool(location.location.is_user_controlled)


def _database_url(conf: "cfg.ConfigOpts") -> str | None:
    """As oslo.db makes it."""
    url: str | None = conf.placement_database.connection
    if url and (parameters := conf.placement_database.connection_parameters):
        return f"{url}{'&' if '?' in url else '?'}{parameters}"
    return url


def _anchor_policy(conf: "cfg.ConfigOpts", folders: list[Path]) -> None:
    """Policy files are found beside the configuration. Placement passes over a missing one in silence."""

    def anchored(name: str) -> str:
        places = [folder / name for folder in folders]
        return str(next((place for place in places if place.exists()), places[0]))

    named = conf.oslo_policy.policy_file
    file = anchored(named)
    if not Path(file).exists() and Path(named).name not in ("policy.yaml", "policy.json"):
        raise InvalidInput(f"[oslo_policy] policy_file: There is no file {file}.")
    conf.set_override("policy_file", file, "oslo_policy")
    conf.set_override("policy_dirs", list(map(anchored, conf.oslo_policy.policy_dirs)), "oslo_policy")


def _write_copy(path: Path, copy: Path) -> None:
    try:
        copy.write_text(re.sub(r"(?m)^[#;].*", "#", read_text(path)))
    except UnicodeError:
        raise InvalidInput(f"{path} has a value that this locale cannot hold. Set LANG=C.UTF-8.") from None
