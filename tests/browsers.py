"""Help for the tests that drive a browser."""


def expect(target):
    """Return Playwright's assertions on a page or locator.

    Playwright is imported here, because pytest also collects these tests where it is not installed.
    """
    from playwright import sync_api

    return sync_api.expect(target)
