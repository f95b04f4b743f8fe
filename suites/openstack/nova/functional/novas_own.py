"""Nova's own tests of server groups and of vGPUs, unchanged but for the plug-in being switched on."""

import unittest

from gpu_host import OURS
from nova.tests.functional import test_server_group
from nova.tests.functional.libvirt import test_vgpu
from with_filter import WithFilter

# These expect what the plug-in prevents: a broken rule reaching the late check, and a multi-create failing.
PREVENTED = ("test_failed_count_with_", "test_multiple_instance_create_filling_up_capacity")


class PluggedIn(WithFilter):
    def flags(self, **options):
        if options.get("compute_driver") == "libvirt.LibvirtDriver":
            options["compute_driver"] = OURS
        super().flags(**options)

    def tearDown(self):
        # An instance with no hard group would pass even so.
        self.assertNotIn("ERROR [earmark_nova", self.stdlog.logger.output)
        super().tearDown()


def load_tests(loader, *_):
    suite = unittest.TestSuite()
    for module in (test_server_group, test_vgpu):
        for name, case in vars(module).items():
            if isinstance(case, type) and issubclass(case, unittest.TestCase):
                plugged_in = type(name, (PluggedIn, case), {})
                tests = loader.getTestCaseNames(case)
                suite.addTests(plugged_in(test) for test in tests if not test.startswith(PREVENTED))
    return suite
