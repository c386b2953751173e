"""A drawing of each product, from its title."""

from base64 import b64encode

OUTLINES = {
    "coat": "M38 12 50 24 62 12 76 19 86 64 77 66 69 38 72 90H28L31 38 23 66 14 64 24 19ZM50 24V90",
    "shoes": "M14 38Q28 48 40 34L62 52Q88 54 88 66V72H12ZM12 66H88M46 47 51 43M53 52 57 48",
    "bag": "M24 40H76L82 84H18ZM36 40Q36 16 50 16T64 40H59Q59 21 50 21T41 40Z",
    "jumper": "M40 20Q50 30 60 20L76 26 89 68 79 71 69 44V80H31V44L21 71 11 68 24 26ZM31 74H69",
    "jeans": "M32 12H68L74 90H56L50 42 44 90H26ZM32 19H68",
    "tracksuit": "M43 8H57L69 14 78 44 71 46 64 28V48L66 92H54L50 60 46 92H34L36 48V28L29 46 22 44 31 14ZM36 48H64",
}
PAINTS = {
    "Black": "#2b2b2e",
    "Navy": "#27406b",
    "Olive": "#77793b",
    "Rust": "#b5552d",
    "Cream": "#e9dcb8",
    "Grey": "#92969b",
    "Plum": "#74395f",
    "Teal": "#22807f",
}


def picture(title: str) -> str:
    """Draw a product as SVG, from a title such as "Navy slim coat"."""
    colour, _, noun = title.split()
    path = f'<path d="{OUTLINES[noun]}" fill="{PAINTS[colour]}" stroke="#0005" stroke-linejoin="round"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">{path}</svg>'


def inline(title: str) -> str:
    """Draw a product from its title, and return the drawing as a `data:` URL."""
    return f"data:image/svg+xml;base64,{b64encode(picture(title).encode()).decode()}"
