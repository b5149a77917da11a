import contextlib
import ssl
import threading


def endpoint(protocol, incoming, outgoing):
    # The handshake is in memory, and an anonymous cipher spares it a certificate.
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AECDH-AES128-SHA:@SECLEVEL=0")
    return context.wrap_bio(incoming, outgoing, server_side=protocol == ssl.PROTOCOL_TLS_SERVER)


up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
client = endpoint(ssl.PROTOCOL_TLS_CLIENT, down, up)
server = endpoint(ssl.PROTOCOL_TLS_SERVER, up, down)
for side in (client, server) * 3:
    with contextlib.suppress(ssl.SSLWantReadError):
        side.do_handshake()
lock = threading.Lock()


def job() -> None:
    with lock:
        client.write(b"ping")
        server.read()
        assert client.session.has_ticket
