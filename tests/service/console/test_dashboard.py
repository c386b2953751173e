"""In real Chromium."""

import pytest

from tests.support import logs
from tests.support.browsers import chromium
from tests.support.experiments import planted

HOSTILE = "<script>document.title='run'</script>"


@pytest.fixture
def phone():
    with chromium() as browser:
        yield browser.new_page(
            viewport={"width": 360, "height": 740}, http_credentials={"username": "me", "password": "admin-secret"}
        )


def test_from_the_empty_state_to_a_verdict(butfor, phone):
    requested = []
    phone.on("request", lambda request: requested.append(request.url))
    with butfor.serve(admin_key="admin-secret") as service:
        phone.goto(service.url)
        assert "butfor experiment start" in phone.inner_text("#verdict")
        assert "butfor train" in phone.inner_text("#models")

        logs.trained(butfor)
        planted(butfor, 1, name=HOSTILE)
        service.post(
            "/v1/items",
            {
                "items": [{"item_id": item, "available": False} for item in logs.catalogue()["item_id"]]
                + [{"item_id": HOSTILE}]
            },
        )
        phone.fill("input", '">' + HOSTILE)
        phone.click("button")
        assert phone.inner_text("main p").startswith("Against showing nothing, butfor raises conversion")
        assert phone.locator("polygon.area").count() == 2
        assert "cause-prod-c" in phone.inner_text("#models")
        assert phone.inner_text("#try").count(HOSTILE) == 2
        assert (phone.title(), phone.locator("script").count()) == ("butfor", 0)
        assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert all(url.startswith(service.url) for url in requested)
    assert butfor.sql("SELECT count(*) FROM recommendations") == [(0,)]
