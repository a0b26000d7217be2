"""The daemon's process, from start to stop."""

import gc
import importlib.util
import os
import signal
import sys

from agent.config.gateway import Config
from agent.daemon.log import log, start_logging
from agent.daemon.notify import Notifier
from agent.store.folder import CannotWrite


def serve(config: Config) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):  # until the loop takes over, there is nothing to put away
        signal.signal(number, lambda *_: sys.exit(0))
    os.umask(0o077)
    start_logging()
    notifier = Notifier()
    _keep_out_unused_libraries(config)

    from agent import mqtt

    mqtt.new_client(config.broker, mqtt.V311)  # a missing password or certificate is a config error, and fails now

    from agent.compiled import warm_up
    from agent.daemon.gateway import Gateway
    from agent.daemon.loop import Daemon

    gateway = Gateway(config, notifier.watchdog)
    if notice := warm_up():
        log.warning("%s", notice)
    gc.freeze()  # full collections would walk the imported modules, and stall a prediction
    Daemon(gateway, notifier).run()
    try:
        gateway.close()
    except CannotWrite as error:
        log.warning("stopping with no checkpoint, so the next start replays the journal: %s", error)
    log.info("stopped")


def _keep_out_unused_libraries(config: Config) -> None:
    """Whatever imports these can do without them."""
    unused = ["scipy"]  # 15 MB, which numba loads only to see whether there is a BLAS. No kernel needs one.
    has_own_hashes = importlib.util.find_spec("_md5")  # some builds of Python leave all hashing to OpenSSL
    if has_own_hashes and not config.broker.tls:
        unused += ["ssl", "_hashlib"]  # OpenSSL, 5 MB
    for name in unused:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
