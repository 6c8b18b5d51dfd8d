"""The certificate authority of one run. Its key never leaves this process."""

import ipaddress
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "agentgauge run")])
_HOST_NAME = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "agentgauge proxy")])
_VALID_FOR = timedelta(days=30)
_HOSTS_KEPT = 512


class Authority:
    def __init__(self) -> None:
        self._key, self._host_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.certificate = self._signed(
            _NAME,
            self._key,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (signs_certificates, True),
        )
        self.context_for = lru_cache(_HOSTS_KEPT)(self._new_context)

    def _signed(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> bytes:
        now, serial = datetime.now(UTC), x509.random_serial_number()
        builder = x509.CertificateBuilder(
            _NAME, subject, key.public_key(), serial, now - timedelta(days=1), now + _VALID_FOR
        )
        # Python 3.13 verifies strictly, which needs both identifiers.
        for extension, is_critical in (
            *extensions,
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        ):
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def _new_context(self, host: str) -> ssl.SSLContext:
        """For a server that poses as the host."""
        name: x509.GeneralName
        try:
            name = x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            name = x509.DNSName(host.rstrip("."))
        certificate = self._signed(
            _HOST_NAME,
            self._host_key,
            (x509.SubjectAlternativeName([name]), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        )
        key = self._host_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads a key only from a file
            file.write(certificate + key)
            file.flush()
            context.load_cert_chain(file.name)
        return context
