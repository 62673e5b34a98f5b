import pytest

from veinray.cli.main import run


@pytest.fixture
def veinray(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return call
