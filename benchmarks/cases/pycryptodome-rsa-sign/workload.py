from Crypto.Hash import SHA256
from Crypto.PublicKey import RSA
from Crypto.Signature import pkcs1_15

key = RSA.generate(1024)


def job() -> None:
    digest = SHA256.new(b"invoice 2041: paid")
    pkcs1_15.new(key).sign(digest)
