"""A stand-in for Kubeflow Pipelines' API server. It refuses what kfp's own API models do not describe."""

import json
import re
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2

from tests.pipelines.receiver import serving

TOKEN = "a-t0ken"
# By collection: its model, the key of its id, and the key of a list.
_COLLECTIONS = {
    "experiments": ("V2beta1Experiment", "experiment_id", "experiments"),
    "runs": ("V2beta1Run", "run_id", "runs"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id", "recurringRuns"),
    "pipelines": ("V2beta1Pipeline", "pipeline_id", "pipelines"),
    "versions": ("V2beta1PipelineVersion", "pipeline_version_id", "pipeline_versions"),
}
_PLAIN = {"str": str, "datetime": str, "bool": bool, "int": int, "object": object}


def check(value, kind):
    if inner := re.fullmatch(r"list\[(.+)\]|dict\(str, (.+)\)", kind):
        for item in value if inner[1] else value.values():
            check(item, inner[1] or inner[2])
    elif kind in _PLAIN:
        # Protobuf's JSON writes an int64 as a string, and reads a number too.
        assert isinstance(value, _PLAIN[kind]) or (kind == "str" and type(value) is int), f"{value!r} is not {kind}"
    elif hasattr(model := getattr(kfp_server_api, kind), "allowable_values"):
        assert value in model.allowable_values, f"{value!r} is not a {kind}"
    else:
        kinds = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
        for key, item in value.items():
            assert key in kinds, f"{kind} has no {key}"
            check(item, kinds[key])


def _check_job(job):
    if "pipeline_spec" in job:
        spec = json_format.ParseDict(job["pipeline_spec"]["pipeline_spec"], pipeline_spec_pb2.PipelineSpec())
        json_format.ParseDict(job["pipeline_spec"]["platform_spec"], pipeline_spec_pb2.PlatformSpec())
        assert job["runtime_config"]["parameters"].keys() <= set(spec.root.input_definitions.parameters)


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                status, answer = 401, {"message": "Unauthenticated"}
            else:
                status, answer = 200, self._answer(json.loads(body) if body else None)
        except (AssertionError, json_format.ParseError) as error:
            status, answer = 400, {"message": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_DELETE = _serve

    def _answer(self, body):
        address = urlsplit(self.path)
        name, _, item_id = re.sub(r"^/apis/v2beta1/(pipelines/[^/]+/)?", "", address.path).partition("/")
        assert name in _COLLECTIONS, f"no {address.path}"
        (model, id_key, list_key), items = _COLLECTIONS[name], self.server.items[name]
        if self.command == "POST":
            check(body, model)
            _check_job(body)
            items.append({**body, id_key: str(uuid.uuid4())})
            return items[-1]
        if not item_id:
            query = dict(parse_qsl(address.query))
            wanted = json.loads(query.get("filter") or '{"predicates": []}')["predicates"]
            found = [item for item in items if all(item[p["key"]] == p["stringValue"] for p in wanted)]
            return {list_key: found[::-1] if "desc" in query.get("sort_by", "") else found} if found else {}
        (item,) = (item for item in items if item[id_key] == item_id)
        if self.command == "DELETE":
            items.remove(item)
            return {}
        check(self.server.ending, model)
        return {**item, **self.server.ending}

    def log_message(self, *arguments):
        pass


@contextmanager
def kubeflow_server():
    """`items` holds what was made, and `ending` is how every run ends."""
    with serving(_Handler) as server:
        server.items, server.ending = {name: [] for name in _COLLECTIONS}, {}
        yield server
