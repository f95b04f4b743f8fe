"""What may be granted, by trying everything. It reads plain specs, and imports nothing from Earmark.

A world is a list of VMs: dicts with a `name`, `spec`, `ends` (one, or two during a move) and `move`.
An end is a dict with a `host`, `amounts` by (provider, class), and `devices` as (card, profile, start).
"""

import itertools
from collections import Counter


class Oracle:
    def __init__(self, hosts, groups):
        self.hosts, self.groups = hosts, groups
        self.state = dict.fromkeys(hosts, "up")

    def providers(self, host):
        """Name to (spec, the names at or above it)."""
        found = {host: (self.hosts[host], {host})}
        for node, spec in self.hosts[host].get("children", {}).items():
            found[f"{host}/{node}"] = (spec, {host, f"{host}/{node}"})
            for leaf, inner in spec.get("children", {}).items():
                found[f"{host}/{leaf}"] = (inner, {host, f"{host}/{node}", f"{host}/{leaf}"})
        return found

    def ends_for(self, spec, host):
        """Every end that matches a request on a host, however full that is."""
        about, providers = self.hosts[host], self.providers(host)
        if spec.get("host") not in (None, host) or not set(spec.get("traits", ())) <= set(about["traits"]):
            return
        parts, loose = spec.get("parts", {}), [pair for pair in spec["resources"].items() if pair[1]]
        seen = set()

        def having(resources):
            return [name for name, (has, _) in providers.items() if set(resources) <= set(has["resources"])]

        for homes in itertools.product(*(having(part.get("resources", ())) for part in parts.values())):
            home = dict(zip(parts, homes, strict=True))
            if not self._arranged(spec, home, providers):
                continue
            for sources in itertools.product(*(having([resource]) for resource, _ in loose)):
                draws = [(source, *pair) for source, pair in zip(sources, loose, strict=True)]
                draws += [(home[p], *pair) for p in parts for pair in parts[p].get("resources", {}).items()]
                amounts = Counter()
                for source, resource, amount in draws:
                    amounts[source, resource] += amount
                for devices in self._devices(spec, host, home):
                    if (key := (frozenset(amounts.items()), devices)) not in seen:
                        seen.add(key)
                        yield {"host": host, "amounts": amounts, "devices": devices}

    def _arranged(self, spec, home, providers):
        if spec.get("isolate") and len(set(home.values())) < len(home):
            return False
        if any(
            not set(part.get("traits", ())) <= set(providers[home[name]][0].get("traits", ()))
            for name, part in spec.get("parts", {}).items()
        ):
            return False
        return all(
            any(all(home[top] in providers[home[other]][1] for other in names) for top in names)
            for names in spec.get("same_subtree", ())
        )

    def _devices(self, spec, host, home):
        wanted = [(device, host) for device in spec.get("devices", ())]
        wanted += [
            (d, home[name]) for name, part in spec.get("parts", {}).items() for d in part.get("devices", ())
        ]
        providers, choices = self.providers(host), []
        for device, under in wanted:
            ways = [
                (card["address"], device["profile"], start)
                for card in self.hosts[host]["cards"]
                if under in providers[f"{host}/{card['provider']}" if card.get("provider") else host][1]
                for start in card["layout"]["profiles"].get(device["profile"], {}).get("starts", ())
            ]
            choices += [ways] * device["count"]
        return {tuple(sorted(way)) for way in itertools.product(*choices) if len(set(way)) == len(way)}

    def faults(self, world):
        """Every promise that a world breaks."""
        return [*self._overdrawn(world), *self._overcut(world), *self._misgrouped(world)]

    def _overdrawn(self, world):
        used = Counter()
        for vm in world:
            both = Counter()
            for end in vm["ends"]:
                both |= end["amounts"]
            used += both
        for (provider, resource), amount in used.items():
            given = self.providers(provider.partition("/")[0])[provider][0]["resources"][resource]
            if isinstance(given, dict):
                given = int((given["total"] - given["reserved"]) * given["allocation_ratio"])
            if amount > given:
                yield f"{provider} is over its {resource}"

    def _overcut(self, world):
        for host, about in self.hosts.items():
            held = [
                d
                for vm in world
                for d in {d for end in vm["ends"] if end["host"] == host for d in end["devices"]}
            ]
            for card in about["cards"]:
                mine = [(profile, start) for address, profile, start in held if address == card["address"]]
                shapes = card["layout"]["profiles"]
                slots = [start + n for profile, start in mine for n in range(shapes[profile]["size"])]
                if len(slots) != len(set(slots)):
                    yield f"a slot of {host} is given twice"
                if card["mode"] == "equal" and len({shapes[profile]["size"] for profile, _ in mine}) > 1:
                    yield f"an equal-size card of {host} has two sizes"
                if card.get("vfs") and len(mine) > len(card["vfs"]):
                    yield f"a card of {host} has more devices than VFs"
                for profile, count in Counter(profile for profile, _ in mine).items():
                    if count > min(shapes[profile].get("max", 99), card["caps"].get(profile, 99)):
                        yield f"a card of {host} has too many {profile}"

    def _misgrouped(self, world):
        for name, group in self.groups.items():
            members = [vm for vm in world if name in vm["spec"]["groups"]]
            if group["hard"] and members and not self._keeps(name, group, members):
                yield f"group {name} is broken"

    def _keeps(self, name, group, members):
        def domain(end):
            return (
                end["host"]
                if group["scope"] == "host"
                else self.hosts[end["host"]]["labels"].get(group["scope"])
            )

        seats = {
            (domain(end), vm["name"], vm["spec"]["partitions"].get(name))
            for vm in members
            for end in vm["ends"]
        }
        if group["policy"].startswith("host-"):
            chosen = (group["labels"].items() <= self.hosts[host]["labels"].items() for host, _, _ in seats)
            return set(chosen) == {group["policy"] == "host-affinity"}
        if any(place is None for place, _, _ in seats):
            return False
        if group["policy"] == "anti-affinity":
            return max(Counter(place for place, _, _ in seats).values()) <= group["max_per_domain"]
        if group["policy"] == "partition":
            return len({(place, side) for place, _, side in seats}) == len({place for place, _, _ in seats})
        # Affinity must hold however each move ends.
        moves = list({vm["move"] for vm in members if vm["move"]})
        for endings in itertools.product((0, -1), repeat=len(moves)):
            ends = [vm["ends"][endings[moves.index(vm["move"])] if vm["move"] else 0] for vm in members]
            if len({domain(end) for end in ends if self.state[end["host"]] != "down"}) > 1:
                return False
        return True

    def can_add(self, world, named_specs):
        if not named_specs:
            return True
        (name, spec), *rest = named_specs
        if rest and not self.can_add(world, rest):
            return False
        for host in (host for host in self.hosts if self.state[host] == "up"):
            for end in self.ends_for(spec, host):
                more = [*world, {"name": name, "spec": spec, "ends": [end], "move": None}]
                if not self.faults(more) and self.can_add(more, rest):
                    return True
        return False

    def can_move(self, world, vm, spec, target, resizes):
        """The VM's companions in hard affinity may go along, and those on a host that is down must."""
        source = vm["ends"][0]["host"]
        hosts = [h for h in self.hosts if target in (None, h) and self.state[h] == "up" and h != source]
        hosts += [source] if resizes and target in (None, source) and self.state[source] != "down" else []
        movers = [(vm, {**spec, "host": None}, hosts)]
        for other in self._companions(world, vm):
            here = other["ends"][0]["host"]
            away = [h for h in self.hosts if self.state[h] == "up" and h != here]
            movers.append(
                (other, {**other["spec"], "host": None}, away + [None] * (self.state[here] != "down"))
            )
        return self._can_move(world, movers)

    def _can_move(self, world, movers):
        if not movers:
            return not self.faults(world)
        (vm, spec, hosts), *rest = movers
        for host in hosts:
            if host is None and self._can_move(world, rest):
                return True
            for end in self.ends_for(spec, host) if host else ():
                grows = end["amounts"] - vm["ends"][0]["amounts"] or set(end["devices"]) - set(
                    vm["ends"][0]["devices"]
                )
                if grows and self.state[host] != "up":
                    continue
                after = [
                    {**v, "ends": [*v["ends"], end], "move": "new"} if v["name"] == vm["name"] else v
                    for v in world
                ]
                if not [*self._overdrawn(after), *self._overcut(after)] and self._can_move(after, rest):
                    return True
        return False

    def _companions(self, world, vm):
        ties = {
            name for name, group in self.groups.items() if group["hard"] and group["policy"] == "affinity"
        }
        found = [vm]
        for member in found:
            shared = ties & set(member["spec"]["groups"])
            found += [
                v for v in world if v not in found and not v["move"] and shared & set(v["spec"]["groups"])
            ]
        return found[1:]
