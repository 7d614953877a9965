"""What the README's two commands install must not change under them."""

import re
import tomllib

from packaging.requirements import Requirement

from tests.support.shared import ROOT


def test_each_tool_that_the_scripts_install_has_a_range_of_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    installer = re.search(r"version-check '?([^'\n]+)", (ROOT / "scripts/setup").read_text())[1]
    for tool in map(Requirement, [installer, *extras["test"], *extras["examples"], *extras["dev"]]):
        if tool.name != project["name"]:
            assert {each.operator for each in tool.specifier} == {">=", "<"}, tool
