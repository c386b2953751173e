"""The demo's shop front, in Chromium."""

from collections import Counter

from playwright.sync_api import expect

from butfor_cli.demo.sandbox import sandboxed
from butfor_cli.demo.shop import Shop
from butfor_cli.demo.storefront.hosting import opened_storefront
from tests.support.browsers import chromium, soon
from tests.support.servers import free_port


def titles(page, placement):
    cards = page.locator(f"[placement={placement}] span")
    expect(cards.first).to_be_visible()
    return cards.all_inner_texts()


def nouns(page, placement):
    return Counter(title.split()[-1] for title in titles(page, placement))


def test_a_visitors_lists_follow_their_clicks_to_the_checkout(butfor):
    shop = Shop(users=400, items=120)
    with sandboxed(shop, free_port(), seed=0) as sandbox, chromium() as browser:
        sandbox.import_catalogue()
        sandbox.visitors.wait_until_serving(None)
        for _ in range(3):
            sandbox.visitors.browse(sandbox.everyone)
        page, complaints = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)

        with opened_storefront(sandbox, sandbox.train().version, epsilon="0", patience="10") as url:
            page.goto(url)
            before = nouns(page, "for-you")
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            expect(page.get_by_text("Recently viewed")).to_be_hidden()

            product = min(shop.catalogue().to_dicts(), key=lambda row: before[row["title"].split()[-1]])
            noun = product["title"].split()[-1]
            page.goto(f"{url}/products/{product['item_id']}")
            assert nouns(page, "similar") == {noun: 6}
            next_one = titles(page, "similar")[0]
            page.locator("[placement=similar] a").first.click()
            page.get_by_text("Add to cart").click()
            assert next_one in page.inner_text("#checkout")
            assert len(titles(page, "cart")) == 6
            page.locator("#checkout button").click()
            expect(page.locator("h1")).to_have_text("Thank you for your order")

            page.goto(url)
            assert titles(page, "recently-viewed") == [next_one, product["title"]]
            assert nouns(page, "for-you")[noun] >= 3
            butfor.settings["home"], guest = sandbox.settings.home, page.evaluate("localStorage['butfor.anonymous_id']")
            types = {"view", "rendered", "click", "add_to_cart", "purchase"}
            assert {type_ for (type_,) in butfor.sql("SELECT type FROM events WHERE user_id = :id", id=guest)} == types

            page.get_by_text("Sign in as a regular").click()
            soon(page, lambda: len(titles(page, "recently-viewed")) == 6)
            page.get_by_text("Sign out").click()
            expect(page.locator("h1")).to_have_text("Welcome")
            assert nouns(page, "for-you") == before
    assert complaints == []
