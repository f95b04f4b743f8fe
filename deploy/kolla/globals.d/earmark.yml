---
# Copy to /etc/kolla/globals.d/, and name the image that was built from deploy/kolla/Containerfile.
placement_api_image_full: "{{ docker_image_url }}earmark-placement-api:{{ openstack_tag }}"

earmark_database_name: earmark
# /v1, /ui and /metrics. HAProxy does not forward this port, so it stays on the API network.
earmark_native_port: 8781
