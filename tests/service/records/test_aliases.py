"""Aliases and blocked items, as a shop's pages meet them."""


def test_an_alias_means_its_item_in_every_field_and_a_blocked_item_is_never_shown(organic_shop):
    with organic_shop.serve(epsilon=0) as service:
        first, second, third = service.items("stranger", k=3)
        service.post(
            "/v1/items", {"items": [{"item_id": first, "alias_ids": ["S", "M"]}, {"item_id": "S", "value": 3}]}
        )

        assert service.items(candidates=["S", "M", first]) == [first]
        assert first not in service.items("stranger", exclude=["M"])
        for field, by_alias, by_id in ("basket", ["S"], [first]), ("similar_to", "S", first):
            assert service.items(**{field: by_alias}) == service.items(**{field: by_id})
        bought = {"type": "purchase", "timestamp": "2026-01-05T10:00:00Z"}
        service.feedback({"user_id": "a", "item_id": "M", **bought}, {"user_id": "b", "item_id": first, **bought})
        assert service.items("a") == service.items("b") != service.items("stranger")
        assert service.items("a", only_seen=["purchase"], candidates=["S"]) == [first]
        assert first not in service.items("a", exclude_seen=["purchase"], k=100)
        scores = organic_shop.csv("predict", organic_shop.file(f"user_id,item_id\na,S\nb,{first}\n"))["score"]
        assert scores.cast(float).round(4).n_unique() == 1

        service.post(
            "/v1/items", {"items": [{"item_id": second, "blocked": True}, {"item_id": second, "available": True}]}
        )
        assert service.items(candidates=[second, third]) == [third]
        service.post("/v1/items", {"items": [{"item_id": first, "alias_ids": ["M"]}]})
        assert service.items(candidates=["S"]) == []
