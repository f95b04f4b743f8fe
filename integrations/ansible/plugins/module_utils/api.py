"""Earmark's native API, with only what Ansible itself brings to a managed machine."""

import json
import time
import uuid
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote

from ansible.module_utils.basic import AnsibleModule, env_fallback
from ansible.module_utils.urls import ConnectionError as UrlError
from ansible.module_utils.urls import open_url

_CONNECTION = {
    "url": {"type": "str", "required": True, "fallback": (env_fallback, ["EARMARK_URL"])},
    "token": {"type": "str", "required": True, "no_log": True, "fallback": (env_fallback, ["EARMARK_TOKEN"])},
    "ca_file": {"type": "path", "fallback": (env_fallback, ["EARMARK_CA_FILE"])},
    "timeout": {"type": "int", "default": 60},
}
# The pause before each round of the replicas.
_PAUSES = (0, 0.5, 2)


def module_with(states, **options):
    """Every module has a name, a state and the options of the connection."""
    options["name"] = {"type": "str", "required": True}
    options["state"] = {"type": "str", "default": "present", "choices": ["present", *states, "absent"]}
    return AnsibleModule(argument_spec={**_CONNECTION, **options}, supports_check_mode=True)


def path_of(collection, name):
    return f"/v1/{collection}/{quote(name, safe='')}"


class Api:
    """A refusal ends the module, with the server's own words and its `problem` document."""

    def __init__(self, module):
        self._module = module
        self._urls = [url.strip().rstrip("/") for url in module.params["url"].split(",") if url.strip()]
        if not self._urls or not all(url.startswith(("http://", "https://")) for url in self._urls):
            module.fail_json(msg="url: Give an address that starts with http:// or https://.")

    def find(self, path):
        """None if there is no such thing."""
        return self.call("GET", path, tolerate="not_found")

    def call(self, method, path, body=None, dry_run=False, tolerate=None):
        # All attempts have one key, so that a write whose answer was lost is not made twice.
        headers = {
            "Authorization": f"Bearer {self._module.params['token'].strip()}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),
        }
        target = path + ("?dry_run=true" if dry_run else "")
        for pause in _PAUSES:
            time.sleep(pause)
            for url in self._urls:
                try:
                    return self._send(method, url + target, body, headers)
                except HTTPError as error:
                    problem = _problem_in(error)
                    if problem["code"] == tolerate:
                        return None
                    if error.code not in (502, 503, 504):
                        self._refuse(problem)
                    trouble = f"{url}: {problem['detail']}"
                except (OSError, HTTPException, UrlError, ValueError) as error:
                    trouble = f"{url}: {error}"
                headers["Idempotency-Repeat"] = "true"
        return self._module.fail_json(msg=f"No Earmark server answered. {trouble}")

    def _send(self, method, url, body, headers):
        answer = open_url(
            url,
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers=headers,
            timeout=self._module.params["timeout"],
            ca_path=self._module.params["ca_file"],
            follow_redirects="none",
            use_netrc=False,
        )
        return json.loads(answer.read() or b"null")

    def _refuse(self, problem):
        hint = f" Hint: {problem['hint']}" if problem.get("hint") else ""
        self._module.fail_json(msg=problem["detail"] + hint, problem=problem)


def _problem_in(error):
    try:
        problem = json.loads(error.read())
    except (OSError, ValueError):
        problem = None
    if isinstance(problem, dict) and "code" in problem and "detail" in problem:
        return problem
    return {"code": "unknown", "detail": f"The answer was {error.code}, and not Earmark's. Is the URL right?"}
