import pytest

from pytest_taubench.agents.conversation import LiveConversations


@pytest.fixture(scope="module")
def shared():
    conversations = LiveConversations("127.0.0.1")
    yield conversations
    conversations.close()
