"""`earmark project`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any

import msgspec
import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json, with_client
from earmark.cli.flags import Texts, argument, option, switch
from earmark.cli.printing import amount_text, fetched, note_dry_run, print_fields, print_table, say
from earmark.cli.selecting import Hosts, Selector, chosen_hosts
from earmark.client import Client
from earmark.core.wire.projects import ProjectSpec, ProjectView
from earmark.errors import InvalidInput, NotFound
from earmark.files.quotas import quota_amount, quota_key

app = typer.Typer(name="project", help="Share the fleet among teams.", no_args_is_help=True)

ProjectName = Annotated[str, argument("PROJECT", "A project's name.", completing.projects)]
_NONE = "none"


@app.command("list")
@with_client
def list_projects(
    client: Client,
    within: Annotated[
        str | None, option("--within", "PROJECT", "Only it and those below it.", None, completing.projects)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List projects as a tree, with use against quota. `earmark apply` reads the JSON back."""
    projects = fetched(client.projects(within=within), "project")
    if as_json:
        print_json({"projects": projects})
        return
    rows = (
        (f"{'  ' * depth}{project.name}" if at == 0 else "", *row)
        for depth, project in _as_tree(projects)
        for at, row in enumerate(_quota_rows(project, every_key=False) or [("",) * 5])
    )
    print_table(("project", "key", "used", "borrowed", "guarantee", "limit"), rows, empty="No projects yet.")


@app.command()
@with_client
def show(client: Client, name: ProjectName, as_json: AsJson = False) -> None:
    """Show a project's quota, and what it uses."""
    _print_project(client.get_project(name), as_json)


@app.command(
    "set", epilog="Example: earmark project set vision --parent research --limit GPU=8 --limit memory=1T"
)
@connected
def set_project(
    where: Where,
    name: ProjectName,
    parent: Annotated[
        str | None, option("--parent", "PROJECT", "The project above it.", None, completing.projects)
    ] = None,
    no_parent: Annotated[bool, switch("--no-parent", "Put it at the top.")] = False,
    limit: Annotated[
        Texts, option("--limit", "KEY=N", "The most that it may use. KEY=none removes one. Repeatable.")
    ] = None,
    guarantee: Annotated[
        Texts, option("--guarantee", "KEY=N", "What is kept for it. KEY=none removes one. Repeatable.")
    ] = None,
    weight: Annotated[float | None, option("--weight", "N", "Its part in the queue's fair share.")] = None,
    max_priority: Annotated[
        int | None, option("--max-priority", "N", "The highest priority that its members may name.")
    ] = None,
    spec: flags.BodyFile = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Declare a project, or change one. What is not given stays as it is."""
    if parent is not None and no_parent:
        raise InvalidInput("Give --parent or --no-parent, and not both.")
    limits = _changes("--limit", limit)
    guarantees = _changes("--guarantee", guarantee)
    given = flags.body_from(spec, ProjectSpec, parent=parent, weight=weight, max_priority=max_priority)
    with where.open_or_make(dry_run=dry_run) as client:
        body = given if spec is not None else _as_it_is(client, name) | given
        for field, changes in (("limit", limits), ("guarantee", guarantees)):
            body[field] = {key: n for key, n in (body.get(field, {}) | changes).items() if n is not None}
        if no_parent:
            body["parent"] = None
        _print_project(client.put_project(name, body, dry_run=dry_run), as_json)
    note_dry_run(dry_run)


@app.command()
@with_client
def remove(client: Client, name: ProjectName) -> None:
    """Remove a project that has no claims and none below it. Its accounts stay."""
    client.delete_project(name)
    say(f"Removed the project {name}.")


@app.command(epilog="Example: earmark project dedicate vision gpu-1 gpu-2")
@with_client
def dedicate(
    client: Client,
    name: ProjectName,
    hosts: Hosts = None,
    selector: Selector = None,
    undo: Annotated[bool, switch("--undo", "Stop keeping them for it.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Keep hosts for a project, beside any others that they are kept for."""
    if not undo:
        client.get_project(name)
    changed = []
    for host in chosen_hosts(client, hosts, selector):
        projects = [project for project in host.projects if project != name] + ([] if undo else [name])
        changed.append(client.update_host(host.name, projects=projects, dry_run=dry_run))
    if as_json:
        print_json({"hosts": changed})
    else:
        rows = ((host.name, ", ".join(host.projects) or "any project") for host in changed)
        print_table(("host", "kept for"), rows)
    note_dry_run(dry_run)


def _as_it_is(client: Client, name: str) -> dict[str, Any]:
    try:
        body: dict[str, Any] = msgspec.to_builtins(client.get_project(name))
    except NotFound:
        return {}
    return body


def _changes(flag: str, texts: Texts) -> dict[str, float | None]:
    changes: dict[str, float | None] = {}
    for written, text in flags.pairs_from(flag, texts).items():
        key = quota_key(written)
        changes[key] = None if text.lower() == _NONE else flags.read(flag, text, partial(quota_amount, key))
    return changes


def _as_tree(projects: Iterable[ProjectView]) -> Iterator[tuple[int, ProjectView]]:
    """Each with its depth, after its parent."""
    by_name = {project.name: project for project in projects}
    children: dict[str | None, list[ProjectView]] = {}
    for project in reversed(by_name.values()):
        children.setdefault(project.parent if project.parent in by_name else None, []).append(project)
    waiting = [(0, project) for project in children.get(None, ())]
    while waiting:
        depth, project = waiting.pop()
        yield depth, project
        waiting += [(depth + 1, child) for child in children.get(project.name, ())]


def _quota_rows(project: ProjectView, *, every_key: bool) -> list[tuple[str, ...]]:
    keys = {*project.limit, *project.guarantee, *(key for key in project.used if every_key or key == "GPU")}
    columns = (dict.fromkeys(keys, 0) | project.used, project.borrowed, project.guarantee, project.limit)
    return [(key, *(_cell(amounts, key) for amounts in columns)) for key in sorted(keys)]


def _cell(amounts: Mapping[str, float], key: str) -> str:
    if key not in amounts:
        return ""
    amount = amounts[key]
    return amount_text(key, int(amount)) if amount == int(amount) else str(round(amount, 3))


def _print_project(project: ProjectView, as_json: bool) -> None:
    if as_json:
        print_json(project)
        return
    print_fields(
        {
            "Project": project.name,
            "Parent": project.parent,
            "Weight": f"{project.weight:g}",
            "Max priority": project.max_priority,
        }
    )
    if rows := _quota_rows(project, every_key=True):
        say("")
        print_table(("key", "used", "borrowed", "guarantee", "limit"), rows)
