"""`--dask local` admits only the run that started it."""

import asyncio

import pytest

distributed = pytest.importorskip("distributed")


@pytest.mark.slow
def test_a_client_without_the_runs_certificate_is_refused():
    from nofluke.cluster.connection import client_of

    async def connect_twice():
        async with client_of("local", 1) as own:
            assert await own.submit(abs, -1) == 1
            address = own.scheduler.address.partition("://")[2]
            strangers = {f"tcp://{address}": None, f"tls://{address}": distributed.Security.temporary()}
            for url, security in strangers.items():
                with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
                    await distributed.Client(url, asynchronous=True, timeout=2, security=security)

    asyncio.run(connect_twice())
