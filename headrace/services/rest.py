"""What Google's REST clients share: their credentials, and their failures as errors that name the fix."""

import http.client
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, from_http_response
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession

from headrace.errors import ServiceError
from headrace.services.backoff import retry
from headrace.services.channels import SIGN_IN, default_credentials

T = TypeVar("T")

#: This bounds making a connection, and then each read from it.
TIMEOUT_SECONDS = 60
_UNREACHABLE = (
    ConnectionError,
    TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Service:
    name: str
    api: str
    #: The roles to suggest when an account is refused.
    roles: str
    #: The environment variable that names a server which takes no credentials.
    emulator_variable: str

    def emulator(self) -> str | None:
        address = os.environ.get(self.emulator_variable)
        return (address if "://" in address else f"http://{address}").rstrip("/") if address else None

    def client_arguments(self) -> dict[str, Any]:
        if address := self.emulator():
            return {"credentials": AnonymousCredentials(), "client_options": {"api_endpoint": address}}
        return {"credentials": default_credentials()}

    def request(self, method: str, path: str, **contents: Any) -> Any:
        """One request to an API of which we use too little to need its client. Make it inside `call` or `once`."""
        with AuthorizedSession(self.client_arguments()["credentials"]) as session:
            address = self.emulator() or f"https://{self.api}"
            reply = session.request(method, address + path, timeout=TIMEOUT_SECONDS, **contents)
        if not reply.ok:
            raise from_http_response(reply)
        return reply.json()

    def call(self, doing: str, call: Callable[[], T], patience_seconds: float) -> T:
        """Make a call, with backoff. It must be safe to repeat, and must have the client's own retries turned off."""
        return retry(self.name, lambda: self.once(doing, call), patience_seconds)

    def once(self, doing: str, call: Callable[[], T]) -> T:
        try:
            return call()
        except GoogleAPICallError as error:
            raise self.refusal(doing, error.code, reason(error), explanation(error)) from error
        except _UNREACHABLE as error:
            raise ServiceError(
                f"Cannot {doing}: no answer from {self.emulator() or self.name} ({type(error).__name__}). "
                "Check the network, and try again.",
                transient=True,
            ) from error
        except GoogleAuthError as error:
            message = f"Cannot {doing}: Google did not accept the credentials ({error}). {SIGN_IN}"
            raise ServiceError(message, transient=error.retryable) from error

    def refusal(self, doing: str, status: int | None, reason: str, text: str) -> ServiceError:
        transient = status in _TRANSIENT_STATUSES or reason == "rateLimitExceeded"
        fix = "Try again later." if transient else self._fix(status, reason, text.lower())
        return ServiceError(f"Cannot {doing}: {text.rstrip('. ')}. {fix}".rstrip(), transient)

    def _fix(self, status: int | None, reason: str, text: str) -> str:
        if status == 401:
            return SIGN_IN
        if reason == "accessNotConfigured" or "has not been used in project" in text or "has not enabled" in text:
            return f"Enable the API: gcloud services enable {self.api}"
        if reason in ("billingNotEnabled", "accountDisabled") or "billing account" in text:
            return "Link the project to an open billing account: gcloud billing projects link"
        if reason == "quotaExceeded":
            return "Wait for the quota to refill, or ask for more under IAM & Admin > Quotas."
        if "cloud kms" in text or "cloudkms" in text:
            return f"Grant {self.name}'s service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on gcp.kms_key."
        if status == 403:
            return f"Grant the account {self.roles}."
        if status == 404:
            return "Check the names in the spec's `gcp` section, then run: headrace up --target gcp"
        return ""


def paged(fetch: Callable[[str | None], tuple[Iterable[T], str | None]]) -> Iterator[T]:
    """The items of a listing. `fetch` takes a page's token, and gives its items and the next page's token.

    Retrying inside `fetch` repeats only the page that failed, where the clients' own iterators would start again.
    """
    items, token = fetch(None)
    yield from items
    while token:
        items, token = fetch(token)
        yield from items


def _first_detail(error: GoogleAPICallError) -> dict[str, str]:
    return next((detail for detail in error.errors if isinstance(detail, dict)), {})


def reason(error: GoogleAPICallError) -> str:
    return _first_detail(error).get("reason", "")


def explanation(error: GoogleAPICallError) -> str:
    """The service's own words, without the request's address where that can be had."""
    return _first_detail(error).get("message") or error.message
