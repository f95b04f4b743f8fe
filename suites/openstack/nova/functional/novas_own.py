"""Nova's own tests of server groups and of vGPUs, unchanged but for the plug-in being switched on."""

import unittest

from gpu_host import OURS
from nova.tests.functional import test_server_group
from nova.tests.functional.libvirt import test_vgpu
from with_filter import WithFilter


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
                suite.addTests(loader.loadTestsFromTestCase(type(name, (PluggedIn, case), {})))
    return suite
