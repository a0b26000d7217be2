"""TLS for a `[broker]` table. It is imported only for `mqtts://`, so that a daemon can do without OpenSSL."""

import ssl

from agent.config.broker import BrokerConfig
from agent.errors import ConfigError


def new_context(broker: BrokerConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise ConfigError(f"broker.ca_file: {broker.ca_file}: {error.strerror}; name a PEM certificate") from None
    # Python 3.13 turns this on, and then rejects the private CAs that Mosquitto's own recipe makes.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.cert_file:
        try:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")  # "": never prompt
        except OSError as error:
            raise ConfigError(
                f"broker.cert_file and broker.key_file: {error.strerror}; "
                "name a PEM certificate and its unencrypted key, both readable by this user"
            ) from None
    return context


def explain_distrust(broker: BrokerConfig, error: OSError) -> str | None:
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    return (
        f"the certificate of {broker.url} is not trusted: {error.verify_message.rstrip('.')}; "
        "check broker.ca_file, the host in broker.url and this machine's clock"
    )
