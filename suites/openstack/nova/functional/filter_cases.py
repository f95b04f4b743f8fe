"""The filter and Earmark's group rules, driven by Nova's own scheduler, conductor and computes."""

import os
import socket
from unittest import mock

from gpu_host import GpuCase, Pause, wait_for
from nova import exception
from nova.tests.fixtures import libvirt as fake
from with_filter import WithFilter

HOST = "OS-EXT-SRV-ATTR:host"
CUT = "was cut at [scheduler] max_placement_results"


class GroupCase(GpuCase):
    def setUp(self):
        super().setUp()
        self.flags(disable_group_policy_check_upcall=True, group="workarounds")

    def plain_hosts(self, **memory_mb):
        self.flags(compute_driver="fake.FakeDriver", reserved_host_memory_mb=0, ram_allocation_ratio=1.0)
        self.flavor = self._create_flavor(memory_mb=1024, vcpu=1)
        for host, memory in memory_mb.items():
            with mock.patch("nova.virt.fake.FakeDriver.memory_mb", memory):
                self._start_compute(host).driver.memory_mb = memory

    def group(self, policy, **rules):
        body = {"name": policy, "policy": policy, **({"rules": rules} if rules else {})}
        return self.api.post_server_groups(body)["id"]

    def join(self, group, host=None, az=None):
        body = self._build_server(flavor_id=self.flavor, networks="none", host=host, az=az)
        return self.api.post_server({"server": body, "os:scheduler_hints": {"group": group}})

    def placed(self, server):
        now = self.settled(server)
        return now["status"], now[HOST]

    def multi_create(self, count, group=None):
        body = self._build_server(flavor_id=self.flavor, networks="none")
        hints = {"os:scheduler_hints": {"group": group}} if group else {}
        self.api.post_server({"server": {**body, "min_count": count}, **hints})
        return [self.placed(server) for server in self.api.get_servers()]


class MultiCreates:
    def test_each_server_gets_its_own_vf_c27(self):
        self.add_host("a", self.a100s())
        self.judge([("ACTIVE", "a")] * 4, self.multi_create(4))

    def test_each_server_gets_a_whole_gpu_c27(self):
        pci = fake.HostPCIDevicesInfo(num_pfs=0, num_vfs=0, num_mdevcap=2)
        self.start_compute("a", pci_info=pci)
        self.flavor = self._create_flavor(memory_mb=512, vcpu=1, extra_spec={"resources:VGPU": "16"})
        self.judge([("ACTIVE", "a")] * 2, self.multi_create(2))

    def test_affine_servers_start_where_all_of_them_fit_f3(self):
        self.flags(ram_weight_multiplier=-1.0, group="filter_scheduler")  # Nova prefers the small hosts.
        self.plain_hosts(small1=1100, small2=1100, large=2200)
        self.judge([("ACTIVE", "large")] * 2, self.multi_create(2, self.group("affinity")))


class Filtered(MultiCreates, WithFilter, GroupCase):
    def judge(self, wanted, outcomes):
        self.assertEqual(wanted, outcomes)

    def test_separate_requests_in_the_scheduler_together_all_get_a_vf(self):
        driver = self.add_host("a", self.a100s())
        claim = Pause(self.scheduler.manager.placement_client, "claim_resources", count=4)
        servers = [self.start_boot() for _ in range(4)]
        claim.reached()
        claim.go()
        self.assertEqual([("ACTIVE", "a")] * 4, [self.placed(server) for server in servers])
        self.assertEqual([], self.shared(driver, guests=4))


class Unfiltered(MultiCreates, GroupCase):
    def judge(self, wanted, outcomes):
        self.assertEqual([("ERROR", None)] * len(wanted), outcomes)


class Flows(WithFilter, GroupCase):
    def test_a_reschedule_skips_an_alternate_that_a_member_has_taken_since(self):
        self.plain_hosts(a=8192, b=4096, c=2048)
        group, driver = self.group("anti-affinity"), self.computes["a"].driver
        driver.spawn = mock.Mock(side_effect=exception.ComputeResourcesUnavailable(reason="it broke"))
        spawn = Pause(driver, "spawn")
        first = self.join(group)
        spawn.reached()
        self.assertEqual(("ACTIVE", "b"), self.placed(self.join(group)))
        spawn.go()
        self.assertEqual(("ACTIVE", "c"), self.placed(first))

    def test_the_source_of_a_migration_is_kept_for_its_revert(self):
        self.plain_hosts(a=4096, b=4096)
        group = self.group("anti-affinity")
        server = self.join(group, "a")
        self.settled(server, "ACTIVE")
        self.act(server, "migrate", {"host": "b"})
        self.settled(server, "VERIFY_RESIZE")
        self.assertEqual(("ERROR", None), self.placed(self.join(group)))
        self.act(server, "revertResize")
        self.settled(server, "ACTIVE")
        self.assertEqual(("ACTIVE", "b"), self.placed(self.join(group)))

    def test_a_forced_live_migration_is_refused_until_the_group_is_deleted(self):
        self.plain_hosts(a=4096, b=4096, c=4096)
        group = self.group("anti-affinity")
        servers = [self.join(group, host) for host in "ab"]
        self.assertEqual([("ACTIVE", "a"), ("ACTIVE", "b")], [self.placed(server) for server in servers])

        def force(server, host):
            self.api.microversion = "2.67"
            self.act(server, "os-migrateLive", {"host": host, "block_migration": "auto", "force": True})
            return self.placed(server)

        self.assertEqual(("ACTIVE", "a"), force(servers[0], "b"))
        self.api.delete_server_group(group)
        self.act(servers[1], "os-migrateLive", {"host": "c", "block_migration": "auto"})
        self.assertEqual(("ACTIVE", "c"), self.placed(servers[1]))
        self.assertEqual(("ACTIVE", "c"), force(servers[0], "c"))

    def test_a_boot_by_zone_and_host_meets_only_the_late_check_and_counts_until_deleted(self):
        self.flags(disable_group_policy_check_upcall=False, group="workarounds")
        self.plain_hosts(a=4096)
        group = self.group("anti-affinity")
        first = self.join(group)
        self.settled(first, "ACTIVE")
        stopped = self.join(group, az="nova:a")
        self.assertEqual(("ERROR", None), self.placed(stopped))
        self.assertTrue(self._get_allocations_by_server_uuid(stopped["id"]))  # Nova leaks it.
        self.delete(first)
        self.assertEqual(("ERROR", None), self.placed(self.join(group)))
        self.delete(stopped)
        self.assertEqual(("ACTIVE", "a"), self.placed(self.join(group)))

    def test_the_last_of_a_multi_create_is_unshelved_as_one_server(self):
        self.flags(ram_weight_multiplier=-1.0, group="filter_scheduler")  # Nova prefers the small host.
        self.plain_hosts(small=1100, large=2200)
        self.assertEqual([("ACTIVE", "large")] * 2, self.multi_create(2, self.group("affinity")))
        server, sibling = self.api.get_servers()
        self.delete(sibling)
        self.act(server, "shelve")
        self.settled(server, "SHELVED_OFFLOADED")
        wait_for(lambda: not self._get_allocations_by_server_uuid(server["id"]), "the offload")
        self.act(server, "unshelve")
        self.assertEqual("small", self.settled(server, "ACTIVE")[HOST])

    def test_the_nodes_of_one_ironic_service_are_one_host(self):
        self.plain_hosts(a=4096)
        driver = self.computes["a"].driver
        describe = driver.get_available_resource
        driver.get_available_resource = lambda node: {**describe(node), "hypervisor_type": "ironic"}
        driver._set_nodes(["a", "n2"])
        self._run_periodics()
        group = self.group("affinity")
        body = self._build_server(flavor_id=self.flavor, networks="none")
        for node in ("a", "n2"):
            server = {"server": {**body, "hypervisor_hostname": node}, "os:scheduler_hints": {"group": group}}
            self.assertEqual(("ACTIVE", "a"), self.placed(self.api.post_server(server)))

    def test_an_affinity_group_follows_its_evacuated_member(self):
        self.plain_hosts(a=4096, b=4096)
        group = self.group("affinity")
        server = self.join(group, "a")
        self.settled(server, "ACTIVE")
        (service,) = self.api.get_services(host="a", binary="nova-compute")
        self.api.put_service(service["id"], {"forced_down": True})
        self.api.microversion = "2.67"  # Nova's own filter lets an affine server leave only by force.
        self.act(server, "evacuate", {"host": "b", "force": True})
        self.assertEqual(("ACTIVE", "b"), self.placed(server))
        self.api.microversion = "latest"
        self.assertEqual(("ACTIVE", "b"), self.placed(self.join(group)))

    def test_a_cut_list_is_warned_of_c12(self):
        self.plain_hosts(a=4096, b=4096, c=4096)
        group = self.group("anti-affinity")
        self.settled(self.join(group), "ACTIVE")
        self.assertNotIn(CUT, self.stdlog.logger.output)
        self.flags(max_placement_results=2, group="scheduler")
        self.settled(self.join(group), "ACTIVE")
        self.assertIn(CUT, self.stdlog.logger.output)

    def test_the_scheduler_logs_why_no_host_is_left(self):
        self.plain_hosts(a=4096)
        group = self.group("anti-affinity", max_server_per_host=2)
        outcomes = [self.placed(self.join(group))[0] for _ in range(3)]
        self.assertEqual(["ACTIVE", "ACTIVE", "ERROR"], outcomes)
        self.assertIn(
            f"already has 2 members of anti-affinity group 'nova:{group}'", self.stdlog.logger.output
        )


class EarmarkHasItsOwnAddress(WithFilter, GroupCase):
    def earmark_url(self):
        return os.environ["PLACEMENT_URL"] + "/only-placement"

    def test_the_filter_calls_the_url_in_its_own_section(self):
        self.plain_hosts(a=8192)
        self.assertEqual(("ERROR", None), self.placed(self.join(self.group("affinity"))))
        self.assertIn("is [earmark] url", self.stdlog.logger.output)
        self.flags(url=os.environ["PLACEMENT_URL"], group="earmark")
        self.assertEqual(("ACTIVE", "a"), self.placed(self.join(self.group("affinity"))))


class EarmarkIsSilent(WithFilter, GroupCase):
    def earmark_url(self):
        """A port that accepts connections, and never answers."""
        listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(listener.close)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def test_only_a_hard_group_is_refused_and_only_if_so_configured(self):
        self.flags(timeout=0.2, group="earmark")
        self.plain_hosts(a=8192)
        self.assertEqual(("ERROR", None), self.placed(self.join(self.group("affinity"))))
        self.assertIn("Earmark could not be reached", self.stdlog.logger.output)
        self.assertEqual(("ACTIVE", "a"), self.placed(self.join(self.group("soft-affinity"))))
        self.boot()
        self.flags(on_error="allow", group="earmark")
        self.assertEqual(("ACTIVE", "a"), self.placed(self.join(self.group("affinity"))))
