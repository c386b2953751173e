import shutil

import pytest

from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.servers import Postgres


@pytest.fixture
def shop(butfor, trained_home):
    """On SQLite, with a catalogue and a model."""
    shutil.copytree(trained_home, butfor.settings["home"])
    return butfor


@pytest.fixture(scope="module")
def service(tmp_path_factory, trained_home):
    """Such a shop, served with no exploration, for tests that change no catalogue or model."""
    butfor = Butfor(tmp_path_factory.mktemp("served"), epsilon=0)
    shutil.copytree(trained_home, butfor.settings["home"])
    with butfor.serve() as running:
        yield running


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def fragile(tmp_path, own_postgres):
    butfor = Butfor(tmp_path, database_url=own_postgres.new_database())
    butfor.run("migrate")
    butfor.load("items", logs.catalogue())
    return butfor
