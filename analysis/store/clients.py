"""From a bucket's URI to a client for it. The options are those of PyArrow's URIs."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl

from obstore.store import GCSStore, S3Store

from search_spaces.errors import InputError, suggest

_OPTIONS = {
    "gs": ("endpoint_override", "scheme"),
    "s3": ("endpoint_override", "scheme", "region", "tls_ca_file_path", "tls_verify_certificates"),
}
# We make no buckets, and retry in a way of our own.
_WITHOUT_EFFECT = (
    *("allow_bucket_creation", "allow_bucket_deletion", "allow_delayed_open", "location"),
    *("project_id", "retry_limit_seconds", "smart_defaults", "tls_ca_dir_path"),
)
_GCS_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"
_CREDENTIALS_KEPT = timedelta(minutes=9)  # boto3 renews those with less than ten minutes left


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
        for option in parsed.options.keys() - {*_OPTIONS[scheme], *_WITHOUT_EFFECT}:
            hint = suggest(option, _OPTIONS[scheme])
            raise InputError(f"{parsed}: the option {option} is unknown. {hint}")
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
