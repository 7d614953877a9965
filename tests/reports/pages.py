"""Reading a page in the browser."""

# Whatever reaches past the window's sides, or hides part of its own content. A pane scrolls.
CUT_OFF = """() => [...document.querySelectorAll("main *, dialog *, dialog[open]")]
    .filter((node) => node.checkVisibility({ opacityProperty: true }) && !node.closest("#tasks"))
    .filter((node) => {
        const { left, right } = node.getBoundingClientRect();
        const clips = getComputedStyle(node).overflowX !== "visible" && !node.matches("input, select");
        const isTall = node.scrollHeight > node.clientHeight && !node.matches("dialog, .pane");
        return left < 0 || right > innerWidth || (clips && (node.scrollWidth > node.clientWidth || isTall));
    })
    .map((node) => node.outerHTML.slice(0, 120))"""


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect(locator)


def shows(page, title):
    expect(page.locator("dialog[open] h2")).to_contain_text(title)


def rows(locator):
    return [row.locator("td").all_inner_texts() for row in locator.locator("tbody tr").all()]


def resize(page, width, height=700):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate(
        "async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame); }"
    )


def overlap(locator):
    """Whether any two of these elements cover each other."""
    boxes = [each.bounding_box() for each in locator.all()]

    def meet(a, b, start, size):
        return a[start] < b[start] + b[size] and b[start] < a[start] + a[size]

    return any(
        meet(a, b, "x", "width") and meet(a, b, "y", "height")
        for place, a in enumerate(boxes)
        for b in boxes[:place]
    )
