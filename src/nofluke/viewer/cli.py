"""The command that serves the viewer."""

from typing import Annotated

from typer import Argument, Option

from nofluke.cli.app import StoreFile, app


@app.command()
def view(
    run: Annotated[
        str | None, Argument(help="A run's id or name, or latest. Default: the list of runs.")
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, show_default=False, help="Default: any that is free.")
    ] = 0,
    open_browser: Annotated[bool, Option("--open", help="Open it in your browser.")] = False,
    store: StoreFile = None,
) -> None:
    """Browse, compare and label runs in a browser, on loopback."""
    import time
    import webbrowser

    from nofluke.store.store import store_path
    from nofluke.viewer.access import new_token
    from nofluke.viewer.server import serving

    # Other users can read a browser's command line, so it gets a token that works only once.
    ticket = new_token() if open_browser else None
    with serving(store_path(store), port, run, ticket) as address:
        print(f"Serving {address} until Ctrl-C.", flush=True)
        if open_browser:
            webbrowser.open(f"{address.partition('?')[0]}?token={ticket}")
        while True:
            time.sleep(3600)
