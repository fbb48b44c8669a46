"""Where the page is served, under which certificate, and how the user gets there."""

import datetime
import io
import ipaddress
import socket
import ssl
from pathlib import Path

import segno
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from edgegauge.errors import TargetError
from edgegauge.targets.browser.target import CERTIFICATE, KEY, LOOPBACK, Serving

# It is reserved for documents, so only the default route leads there.
NOWHERE = "192.0.2.1", 9
# Wide enough for a phone whose clock is wrong.
VALID_AROUND_NOW = datetime.timedelta(days=2)
# White on black, whatever the terminal's own colours are.
QR_COLOURS = "\x1b[97;40m{}\x1b[0m"


def own_address() -> str | None:
    """Return this machine's address on a private network, if its default route has one."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            # For UDP this chooses a route, and sends nothing.
            probe.connect(NOWHERE)
        except OSError:
            return None
        address: str = probe.getsockname()[0]
    return None if ipaddress.ip_address(address).is_global else address


def secure_context(serving: Serving, host: str, folder: Path) -> tuple[ssl.SSLContext | None, str]:
    """Return it, and the fingerprint of a certificate that was made for it. Loopback needs none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if serving.certificate:
        try:
            context.load_cert_chain(serving.certificate, serving.key, password=b"")
        except OSError:
            raise TargetError(
                f"{serving.certificate} cannot be used. {CERTIFICATE} and {KEY} must name a "
                "certificate and its key, as PEM and with no password."
            ) from None
        return context, ""
    if host in (LOOPBACK, "localhost"):
        return None, ""
    pem, fingerprint = _self_signed(host)
    (path := folder / "certificate.pem").write_bytes(pem)
    context.load_cert_chain(path)
    path.unlink()
    return context, fingerprint


def _self_signed(host: str) -> tuple[bytes, str]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "edgegauge")])
    is_number = host.replace(".", "").isdigit()
    subject = x509.IPAddress(ipaddress.ip_address(host)) if is_number else x509.DNSName(host)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - VALID_AROUND_NOW)
        .not_valid_after(now + VALID_AROUND_NOW)
        .add_extension(x509.SubjectAlternativeName([subject]), critical=False)
        # Apple's systems demand it.
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem), certificate.fingerprint(hashes.SHA256()).hex(":")


def invitation(link: str, fingerprint: str, *, is_loopback: bool, has_colour: bool) -> str:
    if is_loopback:
        return f"Open this link in a browser on this machine:\n\n  {link}\n"
    code = io.StringIO()
    segno.make(link, micro=False).terminal(code, compact=True)
    rows = (QR_COLOURS.format(row) if has_colour else row for row in code.getvalue().splitlines())
    lines = ["Open this link on a device in the same network:", "", *rows, "", f"  {link}", ""]
    if fingerprint:
        lines += [
            "The browser will warn of the certificate, which was made just now. Choose to go on.",
            f"Its SHA-256 starts with {fingerprint[:23].upper()}.",
        ]
    return "\n".join([*lines, "Only the first browser that opens the link gets the model."])
