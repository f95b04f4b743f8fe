"""Puts the filter in front of any of Nova's in-process schedulers."""

import os

from keystoneauth1 import loading
from nova.conf import CONF


class WithFilter:
    def start_service(self, name, *args, **kwargs):
        if name == "scheduler":
            others = [other for other in CONF.filter_scheduler.enabled_filters if other != "EarmarkFilter"]
            self.flags(
                available_filters=["nova.scheduler.filters.all_filters", "earmark_nova.filter.EarmarkFilter"],
                enabled_filters=["EarmarkFilter", *others],
                group="filter_scheduler",
            )
            self.point_filter_at(self.earmark_url())
        return super().start_service(name, *args, **kwargs)

    def earmark_url(self):
        return os.environ["PLACEMENT_URL"]

    def point_filter_at(self, url):
        """The fixtures send Nova's own calls past these options, so only the filter follows them."""
        CONF.register_opts(loading.get_auth_plugin_conf_options("admin_token"), group="placement")
        self.flags(
            auth_type="admin_token", token="admin", endpoint=url, endpoint_override=url, group="placement"
        )
