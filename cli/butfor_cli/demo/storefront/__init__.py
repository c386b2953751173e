"""A small shop on the browser client. `pages/`, `static/shop.js` and `placements.toml` are the example to copy."""
