"""The options that point `status` and `watch` at one gateway or at a whole fleet."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from agent.commands._config import config_option
from agent.errors import InputError

if TYPE_CHECKING:
    from agent.config.broker import BrokerConfig

EVERY = "+"
_PASSWORD_ENV = "DRIFTGATE_PASSWORD"

_OPTIONS = (
    config_option,
    click.option("--all", "everyone", is_flag=True, help="Every gateway on the config's broker."),
    click.option("--broker", "url", metavar="URL", help="Every gateway on this broker, with no config."),
    click.option("--username", metavar="NAME", help=f"For --broker. The password is read from ${_PASSWORD_ENV}."),
    click.option("--ca-file", metavar="FILE", help="For --broker: a private CA's certificate."),
    click.option("--gateway", metavar="NAME", help="Only this gateway."),
)


class Scope(NamedTuple):
    broker: "BrokerConfig"
    gateway: str  # or EVERY
    remote: bool  # False for the config's own gateway


def scope_options(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, and pass it the `Scope` that they name."""

    @functools.wraps(function)
    def with_scope(**options: Any) -> None:
        ours = {key: options.pop(key) for key in ("config_path", "everyone", "url", "username", "ca_file", "gateway")}
        function(_scope(**ours), **options)

    return functools.reduce(lambda command, option: option(command), reversed(_OPTIONS), with_scope)


def topic_level(name: str, what: str) -> str:
    if not name or not name.isprintable() or any(char in name for char in "/+#"):
        raise InputError(f"{name!r} cannot be the name of a {what}")
    return name


def _scope(
    config_path: Path, everyone: bool, url: str | None, username: str | None, ca_file: str | None, gateway: str | None
) -> Scope:
    from agent.config.broker import BrokerConfig
    from agent.config.load import load_config

    if url is None:
        if username or ca_file:
            raise click.UsageError("--username and --ca-file go with --broker; a config has its own [broker] table.")
        config = load_config(config_path)
        broker, default = config.broker, EVERY if everyone else config.gateway
    else:
        password_env = _PASSWORD_ENV if username and _PASSWORD_ENV in os.environ else None
        default = EVERY
        try:
            broker = BrokerConfig(url=url, username=username, password_env=password_env, ca_file=ca_file)
        except ValueError as error:
            raise InputError(f"--broker: {error}") from None
    chosen = default if gateway is None else topic_level(gateway, "gateway")
    return Scope(broker, chosen, remote=chosen == EVERY or chosen != default)
