"""Working a report in the browser."""

from contextlib import contextmanager

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


@contextmanager
def opened(browser, folder, screen=DESKTOP, **options):
    """Fails if the page logs anything, asks for anything but itself, or outgrows its window."""
    address, troubles = (folder / "report.html").as_uri(), []
    touch = {"has_touch": True, "is_mobile": True} if screen is PHONE else {}
    with browser.new_context(viewport=screen, offline=True, **touch, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on(
            "request",
            lambda sent: sent.url.startswith((address, "data:")) or troubles.append(sent.url),
        )
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    assert troubles == []


def download(page, name, kind, index=0):
    """The file's name and its text."""
    block = page.locator(f'[data-name="{name}"]:has([data-export="{kind}"])').nth(index)
    if block.locator("summary").count() and block.get_attribute("open") is None:
        block.locator("summary").click()
    with page.expect_download() as started:
        block.locator(f'[data-export="{kind}"]').click()
    return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8-sig")


def boxes(locator):
    return locator.evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")


def text_boxes(locator):
    """Of each element's own first words, without its padding."""
    return locator.evaluate_all(
        """all => all.map(one => {
            const range = document.createRange();
            range.selectNode(one.firstChild);
            return range.getBoundingClientRect().toJSON();
        })"""
    )
