"""VFs that advertise room which their card lacks (Launchpad 2041519)."""

from gpu_host import STOCK, GpuCase, Pause, create_mdev
from nova.conf import CONF, devices


class VfCase(GpuCase):
    def providers(self):
        return {p["name"]: p["uuid"] for p in self._get_all_providers() if p["parent_provider_uuid"]}

    def assert_the_scheduler_refuses(self):
        refused = self.settled(self.start_boot(), "ERROR")
        self.assertIn("No valid host", refused["fault"]["message"])
        self.assertNotIn("compute__do_build_and_run_instance", self.events(refused))

    def events(self, server):
        (action,) = self.api.get_instance_actions(server["id"])
        details = self.api.get_instance_action_details(server["id"], action["request_id"])
        return [event["event"] for event in details["events"]]


class ByCard(VfCase):
    def test_two_a100s_boot_exactly_four_and_four_again_f4(self):
        cards = self.a100s()
        driver = self.add_host("a", cards)
        providers = self.providers()
        self.assertEqual(4, len(providers))
        for _ in range(2):
            servers = [self.boot() for _ in range(4)]
            self.assertEqual([], self.shared(driver, guests=4))
            self.assertEqual([2, 2], [len(card.made) for card in cards])
            self.assert_the_scheduler_refuses()
            self._run_periodics()
            for server in servers:
                self.delete(server)
            self._run_periodics()
            self.assertEqual(providers, self.providers())

    def test_idle_mdevs_count_against_their_card(self):
        cards = self.a100s()
        driver = self.add_host("a", cards)
        create_mdev(driver, cards[0].vfs[9].name, "nvidia-11")
        self._run_periodics()
        self.assertIn(f"a_{cards[0].vfs[9].name}", self.providers())
        for _ in range(4):
            self.boot()
        self.assert_the_scheduler_refuses()

    def test_a_card_that_states_no_capacity_offers_one_more_at_a_time(self):
        self.add_host("a", self.a100s(description="\n"))
        for offered in (2, 4):
            self.assertEqual(offered, len(self.providers()))
            self.boot()
            self.boot()
            self._run_periodics()
        self.assert_the_scheduler_refuses()

    def test_a_boot_of_one_type_withdraws_the_cards_other_type_before_its_mdev_is_made(self):
        card, _ = self.a100s()
        self.flags(enabled_mdev_types=["nvidia-11", "nvidia-12"], group="devices")
        devices.register_dynamic_opts(CONF)
        others = [vf.address for vf in card.vfs[8:]]
        self.flags(device_addresses=others, mdev_class="CUSTOM_OTHER", group="mdev_nvidia-12")
        driver = self.add_host("a", [card])
        self.assertEqual(2, len(self.providers()))
        spawn = Pause(driver, "spawn")
        server = self.start_boot()
        spawn.reached()
        self.flavor = self._create_flavor(memory_mb=512, vcpu=1, extra_spec={"resources:CUSTOM_OTHER": "1"})
        self.assert_the_scheduler_refuses()
        spawn.go()
        self.settled(server, "ACTIVE")

    def test_max_instances_caps_what_the_cards_can_back(self):
        driver = self.add_host("a", self.a100s())
        driver.mdev_type_max_mapping["nvidia-11"] = 3
        self._run_periodics()
        for _ in range(3):
            self.boot()
        self.assert_the_scheduler_refuses()


class Stock(VfCase):
    DRIVER = STOCK

    def test_every_vf_is_offered(self):
        self.add_host("a", self.a100s())
        self.assertEqual(32, len(self.providers()))
