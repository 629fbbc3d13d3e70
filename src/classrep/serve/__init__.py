"""The HTTP service and its web page."""

from __future__ import annotations

import logging
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import uvicorn

from classrep.errors import ClassrepError
from classrep.labelling.desk import Desk
from classrep.serve.api import create_app
from classrep.serve.guard import Policy, edits_option
from classrep.store import Store
from classrep.threads import serial_blas

__all__ = ["Policy", "Store", "create_app", "run"]
SWITCH_SECONDS = 0.0005
log = logging.getLogger(__name__)


def run(
    store: Store,
    policy: Policy,
    port: int,
    *,
    desk: Desk | None = None,
    sorted_folder: Path | None = None,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serve until interrupted. `on_ready` is given the address; see `create_app` for the rest."""
    if not store.path.exists() and not policy.may_edit:
        raise ClassrepError(
            f"There is no model file {store.path}, and edits are off. Check the path, or pass {edits_option()}."
        )
    store.warm_up()
    is_v6 = ":" in policy.host
    try:
        listener = socket.create_server((policy.host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise ClassrepError(f"Can't listen on {policy.host}:{port}: {error.strerror}. Try another port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://{f'[{policy.host}]' if is_v6 else policy.host}:{listener.getsockname()[1]}"
    state = "" if store.path.exists() else ", a new model with no classes yet,"
    log.info("Serving %s%s at %s%s", store.path, state, address, "" if policy.may_edit else " (read-only)")
    app = create_app(store, policy, desk, sorted_folder)
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
    # An edit makes hundreds of short NumPy calls, and after each would wait this long for a thread that is deriving.
    sys.setswitchinterval(SWITCH_SECONDS)
    if on_ready is not None:
        on_ready(address)
    with serial_blas():
        uvicorn.Server(config).run([listener])
