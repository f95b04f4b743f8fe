"""What the driver relies on in Nova's own. Much of that is private, so it is checked at start-up."""

import ast
import inspect
from collections.abc import Iterator

# The parameters of each method that the driver overrides or calls. "..." stands for any that follow.
SIGNATURES = {
    "spawn": "context instance ...",
    "finish_migration": "context migration instance ...",
    "finish_revert_migration": "context instance ...",
    "check_source_migrate_data_at_dest": "ctxt instance ...",
    "rescue": "context instance ...",
    "unrescue": "context instance ...",
    "_hard_reboot": "context instance ...",
    "_allocate_mdevs": "allocations",
    "_get_all_assigned_mediated_devices": "instance",
    "_get_mdevs_from_guest_config": "xml",
    "_get_mediated_devices": "types",
    "_get_vgpu_type_per_pgpu": "device_address",
    "_count_mdev_capable_devices": "enabled_mdev_types",
    "_update_provider_tree_for_vgpu": "provider_tree nodename ...",
}
# The only methods that may choose mdevs. A choice made anywhere else would not be earmarked.
CHOOSERS = {"spawn", "finish_migration", "check_source_migrate_data_at_dest", "_hard_reboot"}
# What each method must use on `self`, for an override to take effect.
USES = {
    "__init__": {"instance_claimed_mdevs", "provider_tree", "supported_vgpu_types", "_host"},
    "_allocate_mdevs": {"_get_existing_mdevs_not_assigned"},
    "_get_existing_mdevs_not_assigned": {"_get_all_assigned_mediated_devices"},
    "_hard_reboot": {"_get_all_assigned_mediated_devices"},
    "finish_revert_migration": {"_get_all_assigned_mediated_devices"},
    "update_provider_tree": {"_update_provider_tree_for_vgpu"},
    "_update_provider_tree_for_vgpu": {"_get_gpu_inventories"},
    "_get_gpu_inventories": {"_count_mdev_capable_devices"},
}


class UnexpectedNova(Exception):
    pass


def check(driver: type, version: str) -> None:
    """Reads the source, since decorators hide signatures and say nothing of who calls whom."""
    try:
        found = list(differences(inspect.getsource(inspect.getmodule(driver) or driver), driver.__name__))
    except OSError as error:
        found = [f"its source cannot be read ({error})"]
    if found:
        raise UnexpectedNova(
            f"earmark-nova does not know the libvirt driver of Nova {version}: {'; '.join(found)}. "
            "Upgrade earmark-nova, or set compute_driver = libvirt.LibvirtDriver to run without it."
        )


def differences(source: str, class_name: str) -> Iterator[str]:
    classes = [n for n in ast.parse(source).body if isinstance(n, ast.ClassDef) and n.name == class_name]
    methods = {n.name: n for found in classes for n in found.body if isinstance(n, ast.FunctionDef)}
    for name in sorted((SIGNATURES.keys() | USES.keys()) - methods.keys()):
        yield f"{name} is gone"
    for name, method in methods.items():
        parameters = [parameter.arg for parameter in (*method.args.args[1:], *method.args.kwonlyargs)]
        if name in SIGNATURES and not _matches(parameters, SIGNATURES[name].split()):
            yield f"{name} takes ({' '.join(parameters)}), not ({SIGNATURES[name]})"
        uses = {node.attr for node in ast.walk(method) if isinstance(node, ast.Attribute)}
        for missing in sorted(USES.get(name, set()) - uses):
            yield f"{name} no longer uses {missing}"
        if "_allocate_mdevs" in uses and name not in CHOOSERS:
            yield f"{name} now chooses mdevs"


def _matches(parameters: list[str], expected: list[str]) -> bool:
    if expected[-1] == "...":
        return parameters[: len(expected) - 1] == expected[:-1]
    return parameters == expected
