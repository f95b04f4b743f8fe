"""`earmark capacity`."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, Exit, Where, connected, print_json
from earmark.cli.flags import Texts, option, switch
from earmark.cli.plans import WAIT_SECONDS, print_notes, print_stuck
from earmark.cli.printing import plural, say
from earmark.cli.selecting import chosen_names
from earmark.cli.shape_flags import ShapeFlags, with_shape_flags
from earmark.cli.with_nova import PANEL, AskNova, OsCloud, survey_of
from earmark.client import Client
from earmark.core.wire.capacity import Capacity, Resilience
from earmark.core.wire.claims import ShapeSpec
from earmark.errors import InvalidInput
from earmark.files import amounts

app = typer.Typer()

_WHAT_IF = "What if"


@app.command(epilog="Examples: earmark capacity --vcpu 8 --gpu A100-20C; earmark capacity --survive rack")
@connected
@with_shape_flags
def capacity(
    where: Where,
    shape: ShapeFlags,
    project: Annotated[
        str | None, option("--project", "NAME", "Under this project's quota.", None, completing.projects)
    ] = None,
    preemptible: Annotated[bool, switch("--preemptible", "Count what it could borrow too.")] = False,
    flavor: Annotated[str | None, option("--flavor", "NAME", "One of Nova's, as the shape.", PANEL)] = None,
    for_project: Annotated[
        str | None, option("--for-project", "ID", "With --flavor: count this project's own hosts too.", PANEL)
    ] = None,
    nova: AskNova = False,
    os_cloud: OsCloud = None,
    survive: Annotated[
        str | None, option("--survive", "SCOPE", "Ask instead about the loss of any one host, or rack.")
    ] = None,
    add: Annotated[list[Path] | None, option("--add", "FILE", "With the hosts in a file.", _WHAT_IF)] = None,
    add_like: Annotated[
        Texts, option("--add-like", "HOST[=N]", "With empty copies of a host.", _WHAT_IF, completing.hosts)
    ] = None,
    remove: Annotated[
        Texts, option("--remove", "HOST", "Without a host.", _WHAT_IF, completing.hosts)
    ] = None,
    remove_selector: Annotated[
        str | None, option("--remove-selector", "TESTS", "Without the hosts with these labels.", _WHAT_IF)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """How many more VMs of a shape fit, or whether the fleet survives a failure."""
    body = shape.body(ShapeSpec)
    if bool(body or flavor) == bool(survive):
        raise InvalidInput("Give either a shape, such as --vcpu 8, or --survive with `host` or a label.")
    if flavor and body.keys() - {"groups", "traits", "labels"}:
        raise InvalidInput("--flavor gives the sizes. Only --group, --trait and --label go with it.")
    if for_project and not flavor:
        raise InvalidInput("--for-project needs --flavor.")
    what_if = {"add": _hosts_in(add), "add_like": _copies(add_like), "remove": remove or []}
    with where.open(timeout=WAIT_SECONDS) as client:
        if remove_selector is not None:
            what_if["remove"] = [*(remove or ()), *chosen_names(client, None, remove_selector)]
        question: dict[str, object] = {**what_if}
        question |= {"scope": survive} if survive else {"shape": body}
        if not survive and (project or preemptible):
            question |= {"project": project, "preemptible": preemptible}
        answer: Capacity | Resilience
        if nova or os_cloud or flavor:
            answer = _ask_with_nova(client, question, flavor, for_project, os_cloud)
        else:
            answer = client.resilience(question) if survive else client.capacity(question)
    if as_json:
        print_json(answer)
    else:
        print_stuck(answer.displaced)
        if isinstance(answer, Capacity):
            _print_capacity(answer)
        else:
            _print_resilience(answer, survive or "")
        print_notes(answer.notes)
    if isinstance(answer, Resilience) and not answer.survives:
        raise typer.Exit(Exit.REFUSED)


def _ask_with_nova(
    client: Client, question: dict[str, Any], flavor: str | None, project: str | None, os_cloud: str | None
) -> Capacity | Resilience:
    """Servers are read only where they would have to move."""
    survey = survey_of(os_cloud)
    if flavor:
        given = question["shape"]
        shape = msgspec.to_builtins(survey.flavor_shape(flavor, project))
        traits = [*shape.get("traits", ()), *given.get("traits", ())]
        question = question | {"shape": shape | given | {"traits": traits}}
    removed = survey.nodes_named(question["remove"])
    question = question | {"remove": [node.name for node in removed]}
    answer: Capacity | Resilience
    if "scope" in question:
        answer = client.nova_resilience(question, survey.cloud(survey.servers_on(None)))
    else:
        answer = client.nova_capacity(question, survey.cloud(survey.servers_on(removed)))
    answer.notes += survey.notes()
    return answer


def _hosts_in(paths: list[Path] | None) -> list[Any]:
    from earmark.files.description import Description

    description = Description()
    for path in paths or ():
        list(description.read(path, "hosts"))
    return description.spec.hosts


def _copies(texts: Texts) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name, equals, count in (text.rpartition("=") for text in texts or ()):
        host, more = (name, flags.read("--add-like", count, amounts.whole_number)) if equals else (count, 1)
        counts[host] = counts.get(host, 0) + more
    return counts


def _print_capacity(answer: Capacity) -> None:
    hosts = f", on {plural(answer.hosts, 'host')}" if answer.count else ""
    say(f"{'' if answer.exact else 'At least '}{answer.count:,} more fit{hosts}.", "bold")
    for limit in answer.limits:
        more = ", ..." if limit.count > 3 else ""
        hosts = f": {', '.join(limit.hosts[:3])}{more}" if limit.hosts else "."
        say(f"  - {limit.detail.removesuffix('.')}{hosts}")


def _print_resilience(answer: Resilience, scope: str) -> None:
    if answer.survives:
        say(f"The fleet survives the loss of any one {scope}, of {answer.domains:,}.", "green")
    for failure in answer.failures:
        say(f"Losing {failure.domain} leaves {plural(failure.count, 'claim')} with no host.", "bold red")
        print_stuck(failure.stuck)
    if answer.checked < answer.domains:
        say(f"The search reached its limit after {answer.checked:,} of {answer.domains:,}.", "yellow")
