"""`earmark verify`."""

import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from earmark.cli.common import AsJson, CaFile, Exit, TokenFile, Where, catching_signals, err, print_json
from earmark.cli.flags import option, switch
from earmark.cli.printing import plural, say
from earmark.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from earmark.tools.verify.racing import Verdict

app = typer.Typer()
_USUAL_SECONDS = 30.0


@app.command(
    epilog="Exits with 1 if a promise was broken. Ctrl-C ends the race early, checks it and cleans up."
)
def verify(
    url: Annotated[
        str, typer.Option("--url", envvar="EARMARK_URL", metavar="URL", help="Every replica, with commas.")
    ],
    seconds: Annotated[
        float | None, typer.Option(min=1, help="How long to race: 30 by default, without --calls.")
    ] = None,
    calls: Annotated[int | None, typer.Option(min=1, help="How many calls to race.")] = None,
    callers: Annotated[int, typer.Option(min=1, max=256, help="How many call at once.")] = 12,
    api: Annotated[
        Literal["auto", "native", "placement"], typer.Option(help="auto is native if the service is Earmark.")
    ] = "auto",
    history: Annotated[
        Path | None, option("--history", "FILE", "Where to write the calls that led to a fault.")
    ] = None,
    clean: Annotated[
        bool, switch("--clean", "Only remove the scratch hosts of every run, such as a killed one.")
    ] = False,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Race claims, moves and releases on scratch hosts, and check every answer. It is safe in production."""
    from earmark.tools.verify.racing import Race
    from earmark.tools.verify.service import Service

    if history is not None and not history.parent.is_dir():
        raise InvalidInput(f"Cannot write {history}: its directory does not exist.")
    service = Service(url, Where(token_file=token_file).token(), api, ca_file)
    if clean:
        with closing(service.targets(1)[0]) as target:
            removed = target.clean_up()
        service.forget_class()
        print_json({"removed": removed}) if as_json else say(f"Removed {plural(removed, 'scratch host')}.")
        return
    race = Race(
        service.targets,
        native=service.native,
        callers=callers,
        calls=calls or math.inf,
        seconds=seconds or (math.inf if calls else _USUAL_SECONDS),
    )

    def finish(*_: object) -> None:
        """A second Ctrl-C does what it usually does."""
        race.stop.set()
        caught.close()

    with ExitStack() as caught:
        caught.enter_context(catching_signals(finish))
        verdict = race.run()
    service.forget_class()
    _report(verdict, "native" if service.native else "placement", history, as_json)


def _report(verdict: "Verdict", api: str, history: Path | None, as_json: bool) -> None:
    if not verdict.faults and not verdict.answers["ok"]:
        raise Unavailable("No call succeeded, so nothing was checked.")
    if as_json:
        faults = [
            {"why": why, "call": step.call._asdict(), "answer": step.answer.code}
            for step, why in verdict.faults
        ]
        print_json({"api": api, "calls": verdict.calls, "answers": verdict.answers, "faults": faults})
    else:
        answers = ", ".join(f"{count:,} {code}" for code, count in verdict.answers.most_common())
        say(f"{plural(verdict.calls, 'call')} to the {api} API: {answers}.")
        for step, why in verdict.faults:
            say(f"{why[0].upper()}{why[1:]}.", "bold red")
            say(f"  At: {step.call.kind} {step.call.name or step.call.host}, answered {step.answer.code}.")
        if not verdict.faults:
            say("No double booking, broken rule, lost claim or false refusal.", "green")
    if verdict.faults and history is not None:
        steps = (step for steps in verdict.histories for step in steps)
        lines = (
            {
                "call": s.call._asdict(),
                "code": s.answer.code,
                "began": s.began,
                "ended": s.ended,
                "claims": [held._asdict() for held in s.answer.claims],
            }
            for s in steps
        )
        try:
            history.write_bytes(msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            say(f"Cannot write {history}: {error.strerror}.", "red", err)
    # A history that the checker could not decide shows no broken promise, and no kept one either.
    broken = any(not why.startswith("undecided:") for _, why in verdict.faults)
    raise typer.Exit(Exit.REFUSED if broken else Exit.FAILED if verdict.faults else Exit.DONE)
