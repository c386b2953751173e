"""A type of path parameter that matches any text, so that a path can hold any id or name."""

from starlette.convertors import PathConvertor, register_url_convertor

ANY_TEXT = "text"  # the type's name in a route, as in /v1/users/{user_id:text}


class _AnyTextConvertor(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's own `path` stops at a line break, which an id may hold


register_url_convertor(ANY_TEXT, _AnyTextConvertor())
