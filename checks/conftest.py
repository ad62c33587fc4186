"""Starts `crp serve`, and a scripted model server for it. `.ci/gateway` runs these checks."""

import json
import os
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Gateway:
    def __init__(self, home, options, key=""):
        self.home, self.key = home, key
        command = [os.environ["CRP"], "serve", "--listen", "0", *options]
        self.process = subprocess.Popen(command, env=self.environment(), stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]

    def environment(self):
        return {**os.environ, "CRP_HOME": str(self.home), "CRP_API_KEYS": self.key}

    def ask(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.key.split(':')[-1]}"}
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"{self.url}/crp/v3/{route}", data, headers)
            ) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)


@pytest.fixture(scope="module")
def serve():
    started = []

    def start(home, *options, key=""):
        started.append(Gateway(home, options, key))
        return started[-1]

    yield start
    for gateway in started:
        gateway.process.terminate()
        gateway.process.wait()


class Script(BaseHTTPRequestHandler):
    """Calls the first tool that it is offered, on the bike that its step names. Else it quotes."""

    def do_GET(self):
        self.reply({"data": [{"id": "script", "max_model_len": 4096}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        if schema := request.get("response_format", {}).get("json_schema", {}).get("schema"):
            step = prompt.split("\n\n")[-1]
            tool = schema.get("items", schema)["anyOf"][0]["properties"]
            arguments = {name: re.search(r"B-\d+", step)[0] for name in tool["arguments"]["properties"]}
            text = json.dumps({"name": tool["name"]["enum"][0], "arguments": arguments})
        else:
            text = prompt.split('"""')[-2].strip()
        self.reply({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    """The options of a gateway with the scripted model and the workshop's tools, and their log of changes."""
    folder, server = tmp_path_factory.mktemp("workshop"), ThreadingHTTPServer(("127.0.0.1", 0), Script)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    tools = {"command": sys.executable, "args": [str(HERE / "workshop.py"), str(folder / "changes")]}
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"workshop": tools}}))
    model = ["--model", "vllm:script", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]
    yield [*model, "--mcp", str(folder / "mcp.json")], folder / "changes"
    server.shutdown()
