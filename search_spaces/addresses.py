"""The address of a store: its options, and keys, which are refused and never shown."""

import re

from search_spaces.errors import InputError

BUCKET_OPTIONS = {
    "gs": ("endpoint_override", "scheme"),
    "s3": ("endpoint_override", "scheme", "region", "tls_ca_file_path", "tls_verify_certificates"),
}

_SCHEME = r"\b(?!file:)[a-z][a-z0-9+]+:/+"  # a `Path` makes one slash of the two
_ANONYMOUS = r"gs://anonymous@(?![^\s/?]*@)"
# A secret may hold / and @, and a bucket's name holds no colon.
_BEFORE_THE_BUCKET = re.compile(
    rf"(?!{_ANONYMOUS})({_SCHEME})(?:[^\s/?@:]*:[^\s@]*@|[^\s/?@]*@)(?:[^\s/?@]*@)*", re.IGNORECASE
)
_QUERY = re.compile(rf"({_SCHEME}[^?\n]*)\?([^\s'\"]+)", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"[^=]*(key|secret|token|passw|credential|sig)|.*@", re.IGNORECASE)


def without_options(address: str) -> str:
    """Only a bucket has any. The name of a folder may hold a question mark."""
    return address.partition("?")[0] if re.match(_SCHEME, address, re.IGNORECASE) else address


def without_unknown_options(address: str) -> str:
    scheme, (place, _, query) = address.partition("://")[0], address.partition("?")
    if scheme not in BUCKET_OPTIONS:
        return address
    kept = [each for each in query.split("&") if each.partition("=")[0] in BUCKET_OPTIONS[scheme]]
    return place + (f"?{'&'.join(kept)}" if kept else "")


def within(address: str, folder: str) -> str:
    place = without_options(address)
    return f"{place.rstrip('/')}/{folder}{address.removeprefix(place)}"


def without_keys(text: str) -> str:
    """`text`, with each address in it as it would be with its keys in the environment."""

    def other_options(found: re.Match[str]) -> str:
        kept = [option for option in found[2].split("&") if not _SECRET_OPTION.match(option)]
        return found[1] + (f"?{'&'.join(kept)}" if kept else "")

    return _QUERY.sub(other_options, _BEFORE_THE_BUCKET.sub(r"\1", text))


def refuse_keys(address: str, setting: str = "") -> None:
    """An address is printed, stored and exported. The error repeats no part of this one."""
    if re.match(_SCHEME, address, re.IGNORECASE) and without_keys(address) != address:
        raise InputError(
            f"{setting and f'{setting}: '}The bucket's address holds access keys, which would be "
            "written into the results. Leave them out, and set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for s3://, or GOOGLE_APPLICATION_CREDENTIALS "
            "for gs://."
        )
