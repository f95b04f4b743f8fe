"""Each project's members have a space of names to themselves. The fleet knows a thing by its full name."""

_MARK = ":"


def prefix_of(project: str) -> str:
    """What the full names of a project begin with. No project's prefix begins another's."""
    return project.replace("%", "%25").replace(_MARK, "%3A") + _MARK


def project_in(full_name: str) -> str | None:
    """The project in whose space a name lies."""
    project, mark, _ = full_name.partition(_MARK)
    return project.replace("%3A", _MARK).replace("%25", "%") if mark else None
