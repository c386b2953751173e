"""Letting a path hold any id or name."""

from starlette.convertors import PathConvertor, register_url_convertor

ANY_TEXT = "text"  # as in /v1/users/{user_id:text}


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # `path` stops at a line break, which an id may hold


register_url_convertor(ANY_TEXT, _AnyText())
