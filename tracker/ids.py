"""Identifiers. They have 53 bits, so they pass through JSON and float columns unchanged."""

import hashlib
import json
import secrets

_ID_BITS = 53


def convert_digest_to_id(digest: bytes) -> int:
    """Return the leading bits of the hash `digest` as an id."""
    return int.from_bytes(digest[:8]) >> (64 - _ID_BITS)


def compute_content_id(*parts: object) -> int:
    """Return a hash of the JSON values `parts`, which is stable across processes and releases."""
    return convert_digest_to_id(hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest())


def generate_id() -> int:
    """Return a random id."""
    return secrets.randbits(_ID_BITS)
