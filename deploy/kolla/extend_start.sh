#!/bin/bash
# Kolla's start script sources this as root, and then runs CMD.

earmark_bin=${EARMARK_BIN:-/opt/earmark/bin}
earmark_conf=${OS_PLACEMENT_CONFIG_DIR:-/etc/placement}/placement.conf

# Kolla-Ansible's one-shot containers set one of these, with no value.
if [[ -v KOLLA_BOOTSTRAP || -v KOLLA_UPGRADE ]]; then
    exec "$earmark_bin/placement-manage" --config-file "$earmark_conf" db sync
fi
if [[ -v KOLLA_OSM ]]; then
    exec "$earmark_bin/placement-manage" --config-file "$earmark_conf" db online_data_migrations
fi
if [[ -v EARMARK_IMPORT ]]; then
    # shellcheck disable=SC2086  # It holds flags, such as --dry-run.
    exec "$earmark_bin/earmark" import-placement --config-file "$earmark_conf" $EARMARK_IMPORT
fi

# Kolla-Ansible has no setting for the command, which it gives as uwsgi's.
# shellcheck disable=SC2034
CMD="setpriv --reuid placement --regid placement --init-groups $earmark_bin/earmark serve --config-file $earmark_conf"
