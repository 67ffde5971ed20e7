"""Sending to an address that is itself a secret."""

import time

import requests

from ..model.errors import CannotComplete

_PAUSES_S = (0, 1, 3)
_TIMEOUT_S = 10


def deliver(method: str, url: str, body: bytes, media_type: str) -> None:
    """Try again after a passing failure.

    The libraries' errors, and the log of urllib3's own retries, quote the address, so neither is used.
    """
    for pause_s in _PAUSES_S:
        time.sleep(pause_s)
        try:
            status = requests.request(
                method, url, data=body, headers={"Content-Type": media_type}, timeout=_TIMEOUT_S, allow_redirects=False
            ).status_code
        except (requests.ConnectionError, requests.Timeout) as error:
            problem = f"no answer ({type(error).__name__})"
            continue
        except (requests.RequestException, ValueError):
            raise CannotComplete("its address is not a whole http:// or https:// URL") from None
        if status < 300:
            return
        problem = f"it answered with status {status}"
        if status < 500 and status != 429:
            break
    raise CannotComplete(problem)
