"""Keep the credentials in URLs out of everything that is printed or stored."""

import re

_USER = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s`'\")]+")


def redact(text: str) -> str:
    return _QUERY.sub(r"\1****", _USER.sub("****@", text))
