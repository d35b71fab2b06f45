"""TLS and SASL for Kafka, said once and given to each client library in its own terms."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from handrail.errors import HandrailError

if TYPE_CHECKING:
    from ssl import SSLContext

    from handrail.kafka.oauth import TokenSource

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

_SECRETS = ("key_password", "password")
_SWITCH = {"1": True, "true": True, "yes": True, "on": True}
_SWITCH |= {"0": False, "false": False, "no": False, "off": False}


def variable_for(setting: str) -> str:
    return f"HANDRAIL_KAFKA_{setting.upper()}"


class Security(Struct, frozen=True, kw_only=True):
    tls: bool | None = None
    """None means on if any other setting is given, so a password travels bare only on request."""
    ca_file: str | None = None
    """The authorities to trust, in PEM. Without it, the system's."""
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None
    sasl: str | None = None
    username: str | None = None
    password: str | None = None
    token_provider: str | Callable[[], Any] | None = None
    """For OAUTHBEARER: a function that returns a token, or its name as MODULE:FUNCTION."""

    def __post_init__(self) -> None:
        if self.sasl not in (None, *MECHANISMS):
            raise HandrailError(f"{variable_for('sasl')} must be one of {', '.join(MECHANISMS)}")
        if self.token_provider and (self.sasl not in (None, "OAUTHBEARER") or self.password):
            raise HandrailError("a token provider for Kafka needs OAUTHBEARER, and no password")
        by_token = self.sasl == "OAUTHBEARER" or self.token_provider
        login = ("sasl", "token_provider") if by_token else ("sasl", "username", "password")
        missing = [variable_for(name) for name in login if not getattr(self, name)]
        if 0 < len(missing) < len(login):
            raise HandrailError(f"logging in to Kafka also needs {' and '.join(missing)}")
        if (self.key_file or self.key_password) and not self.cert_file:
            raise HandrailError(f"a key for Kafka also needs {variable_for('cert_file')}")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise HandrailError("a certificate is given for Kafka, but TLS is turned off")

    @classmethod
    def from_environment(cls, **given: Any) -> Self:
        """From HANDRAIL_KAFKA_*, save for the settings that are given and not None."""
        settings: dict[str, Any] = {}
        for name in cls.__struct_fields__:
            # A secret that was made from a file ends with the file's line break.
            in_environment = os.environ.get(variable_for(name), "").rstrip("\r\n") or None
            settings[name] = in_environment if given.get(name) is None else given[name]
        if isinstance(switch := settings["tls"], str):
            if switch.strip().lower() not in _SWITCH:
                raise HandrailError(f"{variable_for('tls')} must be true or false")
            settings["tls"] = _SWITCH[switch.strip().lower()]
        settings["sasl"] = settings["sasl"] and settings["sasl"].strip().upper()
        return cls(**settings)

    def __rich_repr__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        for name in self.__struct_fields__:
            if (value := getattr(self, name)) is not None:
                yield name, "***" if name in _SECRETS else value

    def __repr__(self) -> str:
        return f"Security({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"

    @property
    def encrypted(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.sasl) if self.tls is None else self.tls

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.encrypted else "PLAINTEXT")

    def aiokafka_options(self) -> dict[str, Any]:
        return self._chosen(
            security_protocol=self.protocol,
            ssl_context=self._context() if self.encrypted else None,
            sasl_mechanism=self.sasl,
            sasl_plain_username=self.username,
            sasl_plain_password=self.password,
            sasl_oauth_token_provider=self._tokens(),
        )

    def librdkafka_options(self) -> dict[str, Any]:
        if self.encrypted:
            # A file that cannot be used then gets the same message from either library.
            self._context()
        options = self._chosen(
            security_protocol=self.protocol,
            # The wheel's own OpenSSL does not know where this system keeps its authorities.
            ssl_ca_location=self.ca_file or ("probe" if self.encrypted else None),
            ssl_certificate_location=self.cert_file,
            ssl_key_location=self.key_file or self.cert_file,
            ssl_key_password=self.key_password,
            sasl_mechanism=self.sasl,
            sasl_username=self.username,
            sasl_password=self.password,
        )
        options = {name.replace("_", "."): value for name, value in options.items()}
        if tokens := self._tokens():
            # librdkafka would wait 10 s for a provider that fails, and then not say why.
            tokens.fetch()
            options["oauth_cb"] = tokens.for_librdkafka
        return options

    def _tokens(self) -> "TokenSource | None":
        if not self.token_provider:
            return None
        from handrail.kafka.oauth import TokenSource

        return TokenSource(self.token_provider)

    @staticmethod
    def _chosen(**options: Any) -> dict[str, Any]:
        if options["security_protocol"] == "PLAINTEXT":
            return {}
        return {name: value for name, value in options.items() if value is not None}

    def _context(self) -> "SSLContext":
        import ssl

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise HandrailError(
                f"the CA file for Kafka, {self.ca_file}, cannot be read as PEM: {error.strerror}"
            ) from None
        if self.cert_file:
            try:
                # With no password at all, OpenSSL would prompt for one on the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")
            except OSError as error:
                raise HandrailError(
                    f"the certificate {self.cert_file} and the key "
                    f"{self.key_file or self.cert_file} cannot be used ({error.strerror}); they "
                    f"must be a pair in PEM, and a locked key needs {variable_for('key_password')}"
                ) from None
        return context
