"""Private certificate authorities, by the variables that other tools take them from."""

import os

import pycurl

from leakcheck.model.errors import UsageError

BUNDLES = ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")


def trust_as_configured(curl: pycurl.Curl) -> None:
    """libcurl reads none of them by itself."""
    if name := next(filter(os.environ.get, BUNDLES), None):
        if not os.path.exists(path := os.environ[name]):
            raise UsageError(f"{name} names {path}, which does not exist.")
        curl.setopt(pycurl.CAPATH if os.path.isdir(path) else pycurl.CAINFO, os.fsencode(path))
    if folder := os.environ.get("SSL_CERT_DIR"):
        curl.setopt(pycurl.CAPATH, os.fsencode(folder))


def why_unanswered(error: pycurl.error) -> str:
    untrusted = error.args[0] == pycurl.E_PEER_FAILED_VERIFICATION
    return f"{error.args[-1]}" + ". For a private CA, set SSL_CERT_FILE" * untrusted
