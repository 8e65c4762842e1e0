from tests.replay.conftest import shop  # noqa: F401
