"""As much of Glance and Neutron as Nova asks for when servers have no network."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

IMAGE = "0c7a1f52-5d0e-4a55-9d35-3f3b4a1c9e01"
ANSWERS = {
    f"/v2/images/{IMAGE}": {
        "id": IMAGE,
        "name": "image",
        "status": "active",
        "visibility": "public",
        "container_format": "bare",
        "disk_format": "raw",
        "size": 1,
        "min_disk": 0,
        "min_ram": 0,
    },
    "/v2.0/ports": {"ports": []},
    "/v2.0/networks": {"networks": []},
    "/v2.0/extensions": {"extensions": []},
}
ANSWERS["/v2/schemas/image"] = {
    "name": "image",
    "properties": {field: {} for field in ANSWERS[f"/v2/images/{IMAGE}"]},
}


class Neighbours(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = ANSWERS.get(urlsplit(self.path).path)
        body = json.dumps(answer).encode()
        self.send_response(404 if answer is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
