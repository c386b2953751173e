"""Who a call with the public key may claim to be. Anyone can read that key in a page's source."""

import hmac
import re

from fastapi import Request
from pydantic import SecretStr

from butfor.times import SECOND, now
from butfor_service.web.fields import Identified
from butfor_service.web.problems import FieldError

IN_SCOPE = "butfor.public"  # where `RequireKeys` leaves the rules for such a call

_ANONYMOUS_ID = re.compile(r"anon_[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_TOKEN = re.compile(r"([0-9]{1,15})\.([0-9a-fA-F]{64})")


class PublicRules:
    """A guest is known by an id that nobody can guess, and a user by a token that the shop's server has signed."""

    def __init__(self, api_key: SecretStr) -> None:
        self._secret = api_key.get_secret_value().encode()

    def check_sender(self, sender: Identified, path: str = "", token: str | None = None) -> None:
        """`path` leads to the sender's fields in the body, and `token` is for one that has none."""
        if sender.anonymous_id is not None and not _ANONYMOUS_ID.fullmatch(sender.anonymous_id):
            raise FieldError(403, path + "anonymous_id", "with the public key, this must be anon_ and a UUID")
        if sender.user_id is not None and (fault := self._fault(sender.user_id, sender.user_token or token)):
            raise FieldError(403, path + "user_token", fault)

    def _fault(self, user_id: str, token: str | None) -> str | None:
        if not (parts := _TOKEN.fullmatch(token or "")):
            return "with the public key, a user_id needs one, as EXPIRY.SIGNATURE"
        expected = hmac.digest(self._secret, f"{parts[1]}:{user_id}".encode(), "sha256")
        if not hmac.compare_digest(expected, bytes.fromhex(parts[2])):
            return "its signature is not the HMAC-SHA256 of EXPIRY:user_id under the API key"
        return "it has expired" if int(parts[1]) * SECOND <= now() else None


def public_rules(request: Request) -> PublicRules | None:
    """If it came with the public key."""
    rules: PublicRules | None = request.scope.get(IN_SCOPE)
    return rules
