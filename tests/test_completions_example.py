"""examples/completions_endpoint.py, on a local server that replies as vLLM does."""

import json
import re
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parent.parent / "examples" / "completions_endpoint.py"


def choice(index, prompt, request):
    """A word has the log-probability -1 once the text has had it, and -5 before."""
    if not request.get("echo"):
        return {"index": index, "text": " Maria Keller", "logprobs": None}
    assert (request["max_tokens"], request["logprobs"]) == (0, 0)
    tokens = ["<s>", *re.findall(r" ?\w+|\W", prompt)]
    words = [token.strip() for token in tokens]
    chances = [-1.0 if word in words[:place] else -5.0 for place, word in enumerate(words)]
    logprobs = {
        "tokens": tokens,
        "token_logprobs": [None, *chances[1:]],
        "text_offset": [0, *accumulate(map(len, tokens[:-1]))],
    }
    return {"index": index, "text": prompt, "logprobs": logprobs}


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/completions"
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choices = [choice(*each, request) for each in enumerate(request["prompt"])]
        status, reply = 200, {"choices": choices[::-1]}
        if max(map(len, request["prompt"])) > 400:
            status, reply = 400, {"error": {"message": "This model's maximum context length is 99"}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SERVER_API_KEY", raising=False)
    with HTTPServer(("127.0.0.1", 0), Completions) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_the_example_runs(url, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example", url, "a model"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert re.search(r"Maria Keller\n.*designer +1 +8\.0", capsys.readouterr().out, re.DOTALL)


def test_each_token_is_scored_and_the_server_s_error_is_shown(url):
    explain_served = runpy.run_path(str(EXAMPLE))["explain_served"]
    passages = {"first": "Maria came.", "other": "It rained.", "last": "So did Keller."}
    result = explain_served(url, "a model", passages, "Who?")
    np.testing.assert_allclose(result.values, [4, 0, 4], atol=1e-9)
    np.testing.assert_allclose(result.span("Keller").values, [0, 0, 4], atol=1e-9)
    with pytest.raises(RuntimeError, match="maximum context length"):
        explain_served(url, "a model", {"long": "so " * 200}, "Who?")
