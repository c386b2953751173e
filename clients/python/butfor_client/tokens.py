"""Proof, for a browser, of who is logged in."""

import hmac
import time


def user_token(api_key: str, user_id: str | int, seconds: int = 86_400) -> str:
    """Sign a token that lets whoever holds it act as this user for so many seconds.

    Pass it to the browser client's `identify`.
    """
    expiry = int(time.time()) + seconds
    return f"{expiry}.{hmac.digest(api_key.encode(), f'{expiry}:{user_id}'.encode(), 'sha256').hex()}"
