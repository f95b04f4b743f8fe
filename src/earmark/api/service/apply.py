"""The handler for applying a description of a fleet."""

from earmark.api.service.dispatch import Call, handles
from earmark.api.service.views import claim_view
from earmark.core.actions import Turn
from earmark.core.actions.apply import apply
from earmark.core.index import NO_DEADLINE
from earmark.core.wire.apply import APPLY, Applied, ApplySpec, Refusal


@handles(APPLY)
def apply_description(turn: Turn, call: Call[ApplySpec]) -> Applied:
    # It is one commit, so it is the one call that others may have to wait for.
    with turn.index.until(NO_DEADLINE):
        outcome = apply(turn, call.body)
    problems = [(name, error.problem()) for name, error in outcome.refused]
    return Applied(
        claims=[claim_view(turn.fleet, claim) for claim in outcome.claims],
        refused=[
            Refusal(name=name, code=p.code, detail=p.detail, reasons=p.reasons or [], hint=p.hint)
            for name, p in problems
        ],
        models=outcome.models,
        hosts=outcome.hosts,
        groups=outcome.groups,
        projects=outcome.projects,
    )
