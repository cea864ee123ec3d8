"""A Harbor agent that runs given commands. Harbor's own Python imports this.

R2E_TEST_COMMANDS is a JSON list of them, or a table with such a list for each task.
"""

import json
import os

from harbor.agents.base import BaseAgent


class Script(BaseAgent):
    @staticmethod
    def name():
        return "script"

    def version(self):
        return "1"

    async def setup(self, environment):
        """It installs nothing."""

    async def run(self, instruction, environment, context):
        commands = json.loads(os.environ["R2E_TEST_COMMANDS"])
        for command in commands[environment.environment_dir.parent.name] if isinstance(commands, dict) else commands:
            await environment.exec(command)
