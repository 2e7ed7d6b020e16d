"""The devices that pages are tested on, and what a reader does with a figure."""

DESK = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
ALL_DRAWN = "typeof stale === 'undefined' || !stale.size"


def figure(page, name):
    found = page.locator(f".figure[data-name={name}]").first  # of its sheets
    found.scroll_into_view_if_needed()
    return found


def save(page, drawn, kind):
    drawn.hover()
    with page.expect_download() as saved:
        drawn.locator(f"[data-title='Save as {kind}']").click()
    return saved.value.suggested_filename, saved.value.path().read_bytes()


def settle(page):
    """Runs the timers of a page whose clock is the test's, until it has drawn all that it will."""
    page.clock.run_for(1000)
    while not page.evaluate(ALL_DRAWN):
        page.clock.run_for(1000)


def on_line(drawn, share=1.0):
    """The place on the last line that is `share` of the way from its second point to its third."""
    line = drawn.locator(".scatterlayer .js-line").last
    line.evaluate("(line) => line.scrollIntoView({block: 'center'})")
    return line.evaluate(
        """(line, share) => {
          const [, , x, y, u, v] = line.getAttribute("d").match(/-?[\\d.]+/g).map(Number);
          const point = new DOMPoint(x + share * (u - x), y + share * (v - y));
          const onScreen = point.matrixTransform(line.getScreenCTM());
          return [onScreen.x, onScreen.y];
        }""",
        share,
    )
