import pytest

from pytest_taubench.agents.session import Conversations


@pytest.fixture(scope="module")
def shared():
    conversations = Conversations("127.0.0.1")
    yield conversations
    conversations.close()
