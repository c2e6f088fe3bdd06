"""A server on loopback that answers as GitHub's REST API is documented to, for one pull request's comments."""

import contextlib
import http.server
import json
import threading
import time
from urllib.parse import parse_qs, urlsplit

TOKEN = "ghs_0123456789abcdef"
BOT = "github-actions[bot]"
COMMENTS = "/api/v3/repos/owner/name/issues/7/comments"


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self):
        state, url = self.server, urlsplit(self.path)
        data = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        state.requests.append((self.command, url.path, time.time()))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        if refusal := state.refusals.get(self.command) and state.refusals[self.command].pop(0):
            return refusal
        forbidden = 403, {"message": "Resource not accessible by integration"}, {"x-ratelimit-remaining": "999"}
        if url.path == "/api/v3/user":
            return forbidden if state.login == BOT else (200, {"login": state.login}, {})
        if self.command == "GET" and url.path == COMMENTS:
            query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
            page, size = query.get("page", 1), min(query.get("per_page", 30), 100)
            link = f'<{state.root}{COMMENTS}?per_page={size}&page={page + 1}>; rel="next"'
            more = {"Link": link} if page * size < len(state.comments) else {}
            return 200, state.comments[(page - 1) * size : page * size], more
        if state.read_only:
            return forbidden
        if len(data["body"]) > 65_536:
            return 422, {"message": "Validation Failed"}, {}
        if self.command == "POST" and url.path == COMMENTS:
            state.add(state.login, data["body"])
            return state.after_posting or (201, state.comments[-1], {})
        for comment in state.comments:
            if self.command == "PATCH" and url.path == f"/api/v3/repos/owner/name/issues/comments/{comment['id']}":
                comment["body"] = data["body"]
                return 200, comment, {}
        return 404, {"message": "Not Found"}, {}

    def do_GET(self):
        status, data, headers = self.answer()
        body = json.dumps(data).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Type": "application/json", "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET


class GitHub(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.requests, self.refusals = [], [], {}
        self.login, self.read_only, self.after_posting = BOT, False, None

    def add(self, login, body):
        self.comments.append({"id": 1000 + len(self.comments), "user": login and {"login": login}, "body": body})

    def variables(self, folder):
        """Those that a runner sets, less the token."""
        (folder / "event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
        return {
            "GITHUB_API_URL": f"{self.root}/api/v3",
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "no_proxy": "127.0.0.1",
        }


@contextlib.contextmanager
def serving_github():
    with GitHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
