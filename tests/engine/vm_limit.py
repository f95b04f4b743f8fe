"""A whole rule, as small as one can be: a host with the label `most-vms` holds no more VMs than that.

Moved to `core/rules/`, with `@register` on its class, it would be part of Earmark.
"""

from msgspec.structs import replace

from earmark.core.rules.contract import Allowance, Breach, Condition, Relaxation, Rule, Violation, labels_of

LABEL = "most-vms"


def seats_left(index, host):
    return left_on(index.fleet, host)


def left_on(fleet, host):
    return float(host.labels.get(LABEL, 1e6)) - len(fleet.claims_on(host.uuid))


class HasSeat(Condition):
    cause = "vm_limit"
    is_local = True

    def allows(self, index, rows):
        return index.column(seats_left)[rows] >= 1

    def words(self):
        return "has all the VMs that it may"

    def allowances(self, index):
        return [Allowance(LABEL, [index.column(seats_left).clip(min=0)])]

    def relax(self, index, request, row):
        host = index.host(row)
        raised = host.labels | {LABEL: str(len(index.fleet.claims_on(host.uuid)) + 1)}
        return Relaxation(f"raise {LABEL}", request, [replace(host.record, labels=raised)])


HAS_SEAT = HasSeat()


class VmLimit(Rule):
    def breach(self, write):
        for host in write.gains:
            arrivals = sum(host.uuid in claim.hosts for claim in write.claims)
            arrivals -= sum(host.uuid in claim.hosts for claim in write.olds)
            if arrivals > max(left_on(write.fleet, host), 0):
                return Breach("vm_limit", f"{host.name} has all the VMs that it may.", host.uuid)
        return None

    def conditions(self, fleet, request):
        return [HAS_SEAT]

    def host_violations(self, fleet, host):
        if (excess := -left_on(fleet, host)) > 0:
            claims = labels_of(fleet.claims_on(host.uuid))
            yield Violation("vm_limit", f"{host.name} has too many VMs.", (host.name,), claims, excess=excess)
