"""The service's keys. Each is one small file that is named by the key's hash, so revoking it is deleting that."""

import hashlib
import json
import re
import secrets
from dataclasses import asdict
from datetime import UTC, datetime
from typing import get_args

from veinray.errors import DamageError, InputError, UsageError
from veinray.inputs.capture import clean_label, plain_spaces
from veinray.results import Key, Role
from veinray.store.folder import KEYS
from veinray.store.store import Store

TOKEN, ADMIN_TOKEN = "VEINRAY_TOKEN", "VEINRAY_ADMIN_TOKEN"  # what the audit trail calls those two

_SECRET = re.compile(r"vr_[0-9a-f]{64}")


def add_key(store: Store, name: str, role: Role) -> str:
    """Gives the key itself, which is not stored."""
    name = _name(name)
    if role not in get_args(Role):
        raise UsageError(f"'{role}' is no role; they are {', '.join(get_args(Role))}")
    if name in (TOKEN, ADMIN_TOKEN):
        raise UsageError(f"'{name}' is the audit trail's name for that variable's token; choose another")
    store.snapshot()
    with store.leases.hold("keys"):
        if any(key.name == name for key in stored_keys(store).values()):
            raise UsageError(f"{store.folder.url} has a key named '{name}'; revoke it first, or choose another name")
        secret, key = f"vr_{secrets.token_hex(32)}", Key(name, role, datetime.now(UTC).isoformat(timespec="seconds"))
        store.folder.write(_file(secret), json.dumps(asdict(key)).encode())
    return secret


def revoke_key(store: Store, name: str) -> None:
    name = _name(name)
    store.snapshot()
    with store.leases.hold("keys"):
        if not (found := [file for file, key in stored_keys(store).items() if key.name == name]):
            raise InputError(f"{store.folder.url} has no key named '{name}'")
        for file in found:
            store.folder.delete(file)
        store.folder.sync(KEYS)


def find_key(store: Store, secret: str) -> Key | None:
    if not _SECRET.fullmatch(secret):
        return None
    store.folder.revalidate(KEYS)
    return _read(store, _file(secret))


def stored_keys(store: Store) -> dict[str, Key]:
    """By their files."""
    store.folder.revalidate(KEYS)
    return {file: key for file in store.folder.names(KEYS) if file.endswith(".json") and (key := _read(store, file))}


def _read(store: Store, file: str) -> Key | None:
    try:
        key = Key(**json.loads(store.folder.read(file)))
        if key.role not in get_args(Role):
            raise ValueError(key.role)
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise DamageError(f"{store.folder / file} cannot be read; delete it, and add its key anew") from error
    return key


def _file(secret: str) -> str:
    """A key is 256 random bits, so a slow hash would add nothing."""
    return f"{KEYS}/{hashlib.sha256(secret.encode()).hexdigest()}.json"


def _name(text: str) -> str:
    if not (name := clean_label(text, "key's name")):
        raise UsageError("a key needs a name")
    return plain_spaces(name)
