"""butfor's words for the events that trackers send. The service's webhook shares them, so this loads no Polars."""

SEGMENT = {
    "product_clicked": "click",
    "product_viewed": "click",
    "product_added": "add_to_cart",
    "order_completed": "purchase",
    "order_refunded": "refund",
    "order_cancelled": "refund",
}
GA4 = {"select_item": "click", "view_item": "click"}

# These list items that were only shown, or say again what another event has said.
NOT_DONE = (
    *("product_list_viewed", "product_list_filtered", "products_searched", "promotion_viewed", "order_updated"),
    *("view_item_list", "view_promotion", "view_search_results"),
)


def type_key(name: str) -> str:
    """An event's name as these tables have it."""
    return "_".join(name.lower().split())
