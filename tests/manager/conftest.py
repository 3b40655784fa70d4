from datetime import datetime

import pytest

from fsdialog.manager import Manager
from fsdialog.manager.railway import build_railway_task


@pytest.fixture(scope="session")
def task():
    return build_railway_task(datetime(2030, 3, 4, 11))  # A Monday.


@pytest.fixture(scope="session")
def manager(task):
    return Manager(task, threads=1)


@pytest.fixture
def run_conversation(manager):
    def run_conversation(*utterances, **options):
        conversation = manager.begin(**options)
        for utterance in utterances:
            conversation.say(utterance)
        return conversation

    return run_conversation
