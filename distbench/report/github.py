"""Posts one comment on a pull request and keeps it up to date, through GitHub's REST API."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import requests

from distbench.core.errors import DistbenchError
from distbench.report.markdown import shortened

# GitHub allows 65,536 characters in a comment, and 1 MiB in a step's summary.
MOST_COMMENT_BYTES = 65_000
MOST_SUMMARY_BYTES = 1_000_000

# The login to assume when GitHub refuses to name a token's owner, as it does for a workflow's own token.
_ACTIONS_LOGIN = "github-actions[bot]"

_TRIES = 5
_TIMEOUT_SECONDS = 30
_MOST_WAIT_SECONDS = 900
_FIRST_RATE_LIMIT_WAIT_SECONDS = 60


class Forbidden(DistbenchError):
    """The token is missing or lacks a permission. For example, a pull request from a fork gets a read-only token."""


class _Unavailable(DistbenchError):
    """A request failed in a way that a retry may cure. GitHub may have carried it out all the same."""


class GitHub:
    """A small client for comments on pull requests, which retries failures and waits out rate limits."""

    def __init__(self, api: str, token: str, say: Callable[[str], None]) -> None:
        if not (token.isascii() and token.isprintable()):
            raise DistbenchError("GITHUB_TOKEN holds characters that no token has")
        self._api, self._token, self._say = api.rstrip("/"), token, say
        self._waited = 0.0

    def post_or_update_comment(
        self, repository: str, number: int, marker: str, text: str, *, author: str | None, create: bool
    ) -> str:
        """Updates the earlier comment, or posts a new one if `create` allows, and returns a sentence on what it did.

        It edits only a comment that begins with `marker` and was written by `author`, who defaults to the token's
        owner.
        """
        body = f"{marker}\n{shortened(text, MOST_COMMENT_BYTES - len(marker) - 1)}"
        # Each attempt lists the comments again. Otherwise a post whose reply was lost would be made twice.
        for attempt in itertools.count(1):
            try:
                return self._post_or_update_once(
                    f"{self._api}/repos/{repository}/issues", number, marker, body, author, create
                )
            except _Unavailable as error:
                if attempt == _TRIES:
                    raise
                self._wait(2 ** (attempt - 1), str(error))
        raise AssertionError

    def _post_or_update_once(
        self, issues: str, number: int, marker: str, body: str, author: str | None, create: bool
    ) -> str:
        author = author or self._login()
        for comment in self._list_items(f"{issues}/{number}/comments?per_page=100"):
            ours = (comment.get("user") or {}).get("login", "").lower() == author.lower()
            if ours and (comment.get("body") or "").startswith(marker):
                if comment["body"] == body:
                    return "The comment is up to date."
                self._request("PATCH", f"{issues}/comments/{comment['id']}", {"body": body}, not_found=_Unavailable)
                return "Updated the comment."
        if not create:
            return "There is no comment to update."
        self._request("POST", f"{issues}/{number}/comments", {"body": body})
        return "Posted the comment."

    def _login(self) -> str:
        try:
            return str(_json(self._request("GET", f"{self._api}/user", not_found=Forbidden), dict).get("login"))
        except Forbidden:
            return _ACTIONS_LOGIN

    def _list_items(self, url: str | None) -> Iterator[dict[str, Any]]:
        """Yields the items of a paginated list, from all its pages."""
        while url:
            reply = self._request("GET", url)
            yield from _json(reply, list)
            url = reply.links.get("next", {}).get("url")
            if url and not url.startswith(f"{self._api}/"):
                raise DistbenchError(
                    f"the next page of comments is outside {self._api}, so the token is not sent there"
                )

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(
        self, method: str, url: str, data: object = None, not_found: type[DistbenchError] = DistbenchError
    ) -> requests.Response:
        """Sends a request, and sends it again after a rate limit. A 404 reply raises the error class `not_found`."""
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        for attempt in range(_TRIES):
            try:
                reply = requests.request(
                    method, url, json=data, headers=headers, auth=self._authorize, timeout=_TIMEOUT_SECONDS
                )
            except (requests.ConnectionError, requests.Timeout) as error:
                raise _Unavailable(f"{self._api} cannot be reached: {type(error).__name__}") from None
            except requests.RequestException as error:
                raise DistbenchError(f"cannot ask {self._api}: {type(error).__name__}") from None
            if reply.ok:
                return reply
            reply_text = " ".join(reply.text.replace(self._token, "***").split())[:300]
            problem = f"GitHub answered {method} {url} with {reply.status_code}: {reply_text}"
            if (seconds := _rate_limit_seconds(reply, attempt)) is None:
                error_classes: dict[int, type[DistbenchError]] = {403: Forbidden, 404: not_found}
                raise error_classes.get(
                    reply.status_code, _Unavailable if reply.status_code >= 500 else DistbenchError
                )(problem)
            if attempt + 1 < _TRIES:
                self._wait(seconds, "GitHub limits the rate of requests")
        raise DistbenchError(problem)

    def _wait(self, seconds: float, why: str) -> None:
        self._waited += seconds
        if self._waited > _MOST_WAIT_SECONDS:
            raise DistbenchError(f"{why}, for another {seconds:.0f} s; run it again later")
        self._say(f"{why}; waiting {seconds:.0f} s")
        time.sleep(seconds)


def _json(reply: requests.Response, kind: type) -> Any:
    """The reply's JSON body, which must be of the type `kind`."""
    try:
        if isinstance(data := reply.json(), kind):
            return data
    except ValueError:
        pass
    raise DistbenchError(f"{reply.url} does not answer as GitHub's API does; check GITHUB_API_URL")


def _rate_limit_seconds(reply: requests.Response, attempt: int) -> float | None:
    """The seconds to wait after a rate-limited reply, or None if the reply is not about a rate limit.

    The headers are tried in the order that GitHub's documentation gives.
    """
    if reply.status_code not in (403, 429):
        return None
    after, reset = (reply.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return int(after)
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    limited = reply.status_code == 429 or "rate limit" in reply.text.lower()
    return _FIRST_RATE_LIMIT_WAIT_SECONDS * 2.0**attempt if limited else None
