"""A store's files in object storage, and the client that reaches them."""

import contextlib
import html
import itertools
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import timedelta
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl

from obstore.exceptions import AlreadyExistsError, PreconditionError
from obstore.store import GCSStore, S3Store

from analysis.store.outages import Patience, Recheck, Throttled
from search_spaces.addresses import BUCKET_OPTIONS
from search_spaces.errors import InputError, suggest

if TYPE_CHECKING:
    from obstore import PutMode

T = TypeVar("T")
Client = GCSStore | S3Store

_FIRST_ANSWER_SECONDS = 20
_GCS_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"
_CREDENTIALS_KEPT = timedelta(minutes=9)  # boto3 renews those with less than ten minutes left
# A browser shows a file by its type, and offers one without a type for download.
_CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
}

_patiences: dict[str, Patience] = {}  # a sweep opens its store again for the report


@dataclass(frozen=True)
class BucketAddress:
    scheme: str
    user: str  # `anonymous` for gs://, or nothing
    bucket: str
    prefix: str
    options: dict[str, str]

    @classmethod
    def parse(cls, uri: str) -> "BucketAddress":
        """The path is taken as it is, so it may hold spaces and accents."""
        address, _, query = uri.partition("?")
        scheme, _, rest = address.partition("://")
        authority, _, path = rest.partition("/")
        user, _, bucket = authority.rpartition("@")
        prefix = "/".join(filter(None, path.split("/")))
        parsed = cls(scheme, user, bucket, prefix, dict(parse_qsl(query)))
        for option in parsed.options:
            if option not in BUCKET_OPTIONS[scheme]:
                hint = suggest(option, BUCKET_OPTIONS[scheme])
                raise InputError(
                    f"{parsed}: the option {option} is unknown. Remove or correct it. {hint}"
                )
        return parsed

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.prefix}".rstrip("/")

    @property
    def endpoint(self) -> str | None:
        host = self.options.get("endpoint_override")
        return (
            host if not host or "://" in host else f"{self.options.get('scheme', 'https')}://{host}"
        )


def connect(address: BucketAddress) -> GCSStore | S3Store:
    """Each cloud's own library finds the credentials, as it does for its other tools."""
    client: Any = {"allow_http": True, "connect_timeout": "5s", "timeout": "10m"}
    client["read_timeout"] = "60s"
    if address.options.get("tls_verify_certificates", "").lower() in ("0", "false"):
        client["allow_invalid_certificates"] = True
    if authority := address.options.get("tls_ca_file_path"):
        with open(authority, "rb") as file:
            client["root_certificate"] = file.read()
    kind, settings = (GCSStore, _gcs) if address.scheme == "gs" else (S3Store, _s3)
    return kind(
        address.bucket, client_options=client, retry_config={"max_retries": 0}, **settings(address)
    )


def _gcs(address: BucketAddress) -> dict[str, Any]:
    settings: dict[str, Any] = {"base_url": address.endpoint} if address.endpoint else {}
    if address.user == "anonymous":
        # Without a provider, obstore would ask the metadata address for a token all the same.
        no_token = {"token": "", "expires_at": None}
        return settings | {"skip_signature": True, "credential_provider": lambda: no_token}

    import google.auth
    from obstore.auth.google import GoogleCredentialProvider

    credentials, _ = google.auth.default(scopes=[_GCS_SCOPE])
    return settings | {"credential_provider": GoogleCredentialProvider(credentials)}


def _s3(address: BucketAddress) -> dict[str, Any]:
    import boto3
    from obstore.auth.boto3 import Boto3CredentialProvider

    session = boto3.Session()
    endpoint = address.endpoint or os.environ.get("AWS_ENDPOINT_URL_S3")
    endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL")
    region = address.options.get("region")
    if endpoint:
        region = region or os.environ.get("AWS_REGION") or session.region_name or "us-east-1"
    elif not region:
        region = _s3_region(session, address.bucket)
    settings: dict[str, Any] = {"region": region, "disable_bulk_delete": True}
    if endpoint:
        settings |= {"endpoint": endpoint, "aws_endpoint_url_s3": endpoint}
    if session.get_credentials() is None:  # a public bucket needs none
        no_keys = {"access_key_id": "", "secret_access_key": "", "token": None, "expires_at": None}
        return settings | {"skip_signature": True, "credential_provider": lambda: no_keys}
    provider = Boto3CredentialProvider(session, ttl=_CREDENTIALS_KEPT)
    provider.config = {}  # the profile's region need not be the bucket's
    return settings | {"credential_provider": provider}


def _s3_region(session: Any, bucket: str) -> str:
    """S3 names it to anyone, even in a refusal."""
    from botocore import UNSIGNED, config, exceptions

    once = config.Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1})
    try:
        answer = session.client("s3", config=once).head_bucket(Bucket=bucket)
    except exceptions.ClientError as refusal:
        answer = refusal.response
    return str(answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", "us-east-1"))


class Bucket:
    """Each file moves in one request, so that a replacement meanwhile cannot tear it."""

    def __init__(self, uri: str, *, has_worked: bool) -> None:
        self._address = BucketAddress.parse(uri)
        self._client: Client | None = None
        self.patience = _patiences.setdefault(uri, Patience(str(self._address)))
        self.patience.has_worked |= has_worked
        self._has_answered = self.patience.has_worked

    def names(self, folder: str) -> list[str]:
        prefix = self._key(folder)
        listing = self._request(lambda client: client.list_with_delimiter(prefix or None))
        keys = [*listing["common_prefixes"], *(each["path"] for each in listing["objects"])]
        # Some tools mark a folder with an empty object of its name.
        return list({key.rpartition("/")[2] for key in keys if key != prefix})

    def sizes(self) -> dict[str, int]:
        prefix = self._key("")
        objects = self._request(lambda client: client.list(prefix or None).collect())
        return {each["path"].removeprefix(prefix).lstrip("/"): each["size"] for each in objects}

    def read(self, name: str) -> bytes | None:
        def get(client: Client) -> bytes | None:
            with _unless_missing():
                return bytes(client.get(self._key(name)).bytes())
            return None

        return self._request(get)

    def write(self, name: str, data: bytes, recheck: Recheck) -> None:
        key, refusals = self._key(name), itertools.count()

        def put(client: Client) -> None:
            try:
                client.put(key, data, attributes=_attributes(name), use_multipart=False)
            except Exception as error:
                # Workers that start together write the same samples, and need not take turns.
                # Looking after every refusal could use up the requests that the bucket lets by.
                is_first_refusal = _is_throttling(error) and next(refusals) == 0
                if not (is_first_refusal and _holds(client, key, data)):
                    raise

        self._request(put, recheck)
        self.patience.has_worked = True

    def swap(self, name: str, old: bytes | None, new: bytes) -> None:
        """The read and the write are each retried alone, so that they need not pass in a row."""
        key = self._key(name)

        def version_of_old(client: Client) -> "PutMode | None":
            with _unless_missing():
                found = client.get(key)
                e_tag, version = found.meta["e_tag"], found.meta["version"] or ""  # S3 has none
                if bytes(found.bytes()) == old:
                    return {"e_tag": e_tag, "version": version}
            return None

        def put(client: Client) -> None:
            with contextlib.suppress(AlreadyExistsError, PreconditionError), _unless_missing():
                client.put(key, new, mode=condition)

        condition: PutMode | None = "create" if old is None else self._request(version_of_old)
        if condition:
            self._request(put)
        self.patience.has_worked = True

    def delete(self, name: str, recheck: Recheck) -> None:
        def remove(client: Client) -> None:
            with _unless_missing():
                client.delete(self._key(name))

        self._request(remove, recheck)

    def _key(self, name: str) -> str:
        return f"{self._address.prefix}/{name}".strip("/")

    def _request(self, action: Callable[[Client], T], recheck: Recheck = None) -> T:
        def attempt(outcome: Future[T]) -> None:
            client = self._client
            try:
                self._client = client = client or connect(self._address)
                outcome.set_result(action(client))
            except Exception as error:  # the clouds' libraries share no base class
                if not (throttled := _is_throttling(error)):
                    self._client = None  # the next finds its credentials afresh
                outcome.set_exception((Throttled if throttled else OSError)(_cause(error, client)))

        def interruptibly() -> T:
            """A signal handler cannot run on a thread that is inside the client."""
            outcome: Future[T] = Future()
            Thread(target=attempt, args=[outcome], daemon=True).start()
            try:
                answer = outcome.result(None if self._has_answered else _FIRST_ANSWER_SECONDS)
            except TimeoutError:
                raise OSError(f"no answer in {_FIRST_ANSWER_SECONDS} s") from None
            self._has_answered = True
            return answer

        return self.patience.call(interruptibly, recheck)


def _attributes(name: str) -> dict[str, str]:
    suffix = name.rpartition(".")[2]
    return {"Content-Type": _CONTENT_TYPES.get(suffix, "application/octet-stream")}


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise


def _is_throttling(error: Exception) -> bool:
    """S3 says so with a 503."""
    return re.search(r"status code: 429|<Code>SlowDown<", str(error)) is not None


def _holds(client: Client, key: str, data: bytes) -> bool:
    with contextlib.suppress(Exception):  # the refusal is the error to tell
        found = client.get(key)
        return found.meta["size"] == len(data) and bytes(found.bytes()) == data
    return False


def _cause(error: Exception, client: Client | None) -> str:
    """The server's own words if it answered, and else the innermost reason."""
    summary, _, details = str(error).partition("\n\nDebug source:")
    if status := re.search(r"status code: (\d{3}[\w ]*)", summary):
        said = re.findall(r"<(?:Message|Details)>(.*?)</", summary, re.DOTALL)
        words = html.unescape(" ".join(said)) or summary[status.end() :].lstrip(": ")[:300]
        summary = ": ".join(filter(None, [status[1], words]))
        if client and client.config.get("skip_signature") and status[1][:3] in ("401", "403"):
            summary = f"{summary.rstrip('.')} (no credentials were found to send)"
    elif reasons := re.findall(r'(?:message|error): "(.+?)"', details):
        summary = f"cannot reach the server: {reasons[-1]}"
    return " ".join(summary.split()).rstrip(".")
