"""The two roles in a launched command: the chief measures as on one machine, and other nodes run workers for it."""

import contextlib
import functools
import multiprocessing
from collections.abc import Iterator, Sequence
from pathlib import Path

from distbench.cluster.launch import Launch, accept_nodes, connect_to_chief, format_address
from distbench.cluster.link import Link
from distbench.cluster.messages import Introduce, Prepare
from distbench.cluster.node import Node
from distbench.cluster.session import MultiNodeSession
from distbench.core.errors import ClusterError, StackError
from distbench.core.strategies import SINGLE, parse_strategy
from distbench.measure.progress import Progress
from distbench.measure.server import StackServer
from distbench.measure.server_pool import ServerPool
from distbench.measure.session import Session
from distbench.project.suite import Suite
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed
from distbench.system.threads import in_background


class _ChiefServer(StackServer):
    """A stack's server on the chief. Its multi-worker sessions are spread over the nodes."""

    spans_nodes = True

    def __init__(
        self,
        links: Sequence[Link],
        suite: Suite,
        servers_by_stack: dict[str, StackServer],
        installed: Installed,
        log: Path,
    ) -> None:
        super().__init__(installed, log)
        self._links, self._suite = links, suite
        servers_by_stack[installed.stack.name] = self

    def start(self) -> None:
        """Starts the stack's server on every node, and checks that they all have the same packages."""
        name = self.installed.stack.name
        others = {link: link.ask(Prepare(name)) for link in self._links[1:]}
        super().start()
        for link, packages in others.items():
            if differing := sorted(dict(packages.result().items() ^ self.info.packages.items())):
                raise StackError(
                    f"on the node {link.name}, {name} has another {', '.join(differing)} than on the chief"
                )

    def session(self, strategy: str = SINGLE) -> Session:
        if (workers := parse_strategy(strategy).workers) == 1:
            return self.local_session()
        return MultiNodeSession(self._links, self._suite.files, self.installed.stack.name, workers)


@contextlib.contextmanager
def as_chief(
    launch: Launch | None, finder: Finder, suite: Suite, log: Path, progress: Progress
) -> Iterator[ServerPool]:
    """Takes the chief's role, and yields the pool of stack servers to measure with.

    If the launch has several nodes, this first waits for them, and multi-worker trainings then span them.
    """
    if launch is None or len(launch.addresses) == 1:
        with ServerPool(finder, suite.requires(), log, progress) as servers:
            yield servers
        return
    progress.say(f"Waiting for the other nodes of {len(launch.addresses)}")
    servers_by_stack: dict[str, StackServer] = {}
    chief_end, node_end = multiprocessing.Pipe()
    links = [
        Link(each, format_address(*address))
        for each, address in zip([chief_end, *accept_nodes(launch)], launch.addresses, strict=True)
    ]
    in_background(Node(node_end, launch.addresses[0], suite, servers_by_stack.__getitem__, is_chief=True).serve)
    _require_same_setup(links)
    make_server = functools.partial(_ChiefServer, links, suite, servers_by_stack)
    with ServerPool(finder, suite.requires(), log, progress, make_server) as servers:
        yield servers
    for link in links:
        link.dismiss()


def _require_same_setup(links: list[Link]) -> None:
    """Raises unless every node has the same code, data files and hardware as the chief, whose link comes first."""
    chief, *others = (link.ask(Introduce()).result() for link in links)
    for link, other in zip(links[1:], others, strict=True):
        if other.code != chief.code:
            raise ClusterError(f"the node {link.name} has other workloads, data files or measuring code than the chief")
        if other.hardware != chief.hardware:
            raise ClusterError(
                f"the node {link.name} ({other.hardware}) has other hardware than the chief ({chief.hardware})"
            )


def serve_chief(launch: Launch, finder: Finder, suite: Suite, log: Path, progress: Progress) -> None:
    """Runs workers for the chief until the run is over. Only the chief stores results."""
    progress.say(f"Running workers for the chief at {format_address(*launch.addresses[0])}, which has the results")
    with ServerPool(finder, suite.requires(), log, progress) as servers, connect_to_chief(launch) as chief:
        Node(chief, launch.addresses[launch.rank or 0], suite, servers.get, is_chief=False).serve()
