import os

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305


def job() -> None:
    cipher = ChaCha20Poly1305(os.urandom(32))
    cipher.encrypt(os.urandom(12), b"meet at noon", None)
