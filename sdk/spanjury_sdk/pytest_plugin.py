"""Runs case files as tests. Every pytest run loads this, so it imports the rest only if cases are configured."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("spanjury_cases", "the folder of case files, each of which becomes a test")
    parser.addini("spanjury_target", "the code to replay: module:function, or a command")
    parser.addini("spanjury_options", "options of the replay, as lines of `name = value`", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    folder, target = config.getini("spanjury_cases"), config.getini("spanjury_target")
    if not (folder or target):
        return
    if not (folder and target):
        raise pytest.UsageError("Set both spanjury_cases and spanjury_target.")

    from spanjury_sdk.replay.testing import Collecting

    plugin = Collecting.configured(config.rootpath, folder, target, config.getini("spanjury_options"))
    config.pluginmanager.register(plugin)
    # `testpaths` would leave the cases out without a word.
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        config.args.append(str(config.rootpath / folder))
