"""The devices that pages are tested on, and what a reader does with a figure."""

DESK = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
ALL_DRAWN = "typeof stale === 'undefined' || !stale.size"


def figure(page, name):
    found = page.locator(f".figure[data-name={name}]")
    found.scroll_into_view_if_needed()
    return found


def save(page, drawn, kind):
    drawn.hover()
    with page.expect_download() as saved:
        drawn.locator(f"[data-title='Save as {kind}']").click()
    return saved.value.suggested_filename, saved.value.path().read_bytes()
