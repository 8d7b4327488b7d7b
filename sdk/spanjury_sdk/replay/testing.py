"""Makes a pytest test of each case file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from textwrap import indent
from typing import Any, Self

import pytest
import yaml
from pydantic import ValidationError

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.checking import check
from spanjury_sdk.cases.files import BadCaseFile, case_files, load_case
from spanjury_sdk.cases.results import Finding
from spanjury_sdk.replay.runner import CannotReplay, Options, Replayer, Target


class Suite:
    """The code is imported when the first case runs, and not when the cases are collected."""

    def __init__(self, target: Target, options: Options, skip_if_server_needed: bool) -> None:
        self._target, self._options, self._skip_if_server_needed = target, options, skip_if_server_needed
        self._replayer: Replayer | None = None

    def test(self, path: Path, config: pytest.Config) -> None:
        try:
            findings = self._findings(load_case(path), config)
        except (BadCaseFile, CannotReplay) as error:
            raise pytest.fail.Exception(_printable(str(error)), pytrace=False) from None
        if not findings:
            return
        if self._skip_if_server_needed and all(each.needs_server for each in findings):
            pytest.skip(_printable(f"Only a server can check that it {' and '.join(each.about for each in findings)}."))
        verdict = "fails" if any(each.status == "fail" for each in findings) else "is undecided"
        pytest.fail(_printable("\n".join([f"The case {verdict}: {path.name}", *map(_told, findings)])), pytrace=False)

    def _findings(self, case: Case, config: pytest.Config) -> list[Finding]:
        """Those that keep any of its repeats from passing."""
        if not self._replayer:
            opened = ExitStack()
            config.add_cleanup(opened.close)
            self._replayer = opened.enter_context(Replayer(self._target, self._options))
        results = [check(case, replay) for replay in self._replayer.replay_all([case])]
        return list(dict.fromkeys(each for result in results for each in result.findings if each.status != "pass"))


def _told(finding: Finding) -> str:
    status = "NEEDS A SERVER" if finding.needs_server else finding.status.upper()
    difference = f"\n{indent(finding.difference, '    ')}" if finding.difference else ""
    return f"{status} {finding.about}: {finding.reason}{difference}"


def _printable(text: str) -> str:
    return "".join(each if each == "\n" or each.isprintable() else ascii(each)[1:-1] for each in text)


def files_in(folder: Path | str) -> list[Path]:
    if not (files := case_files(folder)):
        raise BadCaseFile(f"{folder}: it has no case files")
    return files


def case_tests(
    folder: Path | str, target: Target, *, skip_if_server_needed: bool = False, **options: Any
) -> Callable[..., None]:
    """A test function with a parameter for each case. Give it a name that pytest collects. See `Options`."""
    suite = Suite(target, Options(**options), skip_if_server_needed)

    @pytest.mark.parametrize("case_file", files_in(Path(folder).absolute()), ids=lambda path: path.stem)
    def test_case(case_file: Path, pytestconfig: pytest.Config) -> None:
        suite.test(case_file, pytestconfig)

    return test_case


class Collecting:
    """The plugin, once the configuration names a folder of cases."""

    def __init__(self, files: list[Path], suite: Suite) -> None:
        self._files, self._suite = {each.resolve() for each in files}, suite

    @classmethod
    def configured(cls, root: Path, folder: str, target: str, lines: list[str]) -> Self:
        try:
            named = {name.strip(): yaml.safe_load(text) for name, _, text in (each.partition("=") for each in lines)}
            skips = named.pop("skip_if_server_needed", False) is True
            options = Options(**named | {"directory": root / named.get("directory", "")})
            return cls(files_in(root / folder), Suite(target, options, skips))
        except ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise pytest.UsageError(f"spanjury_options: {problems}") from error
        except yaml.YAMLError as error:
            raise pytest.UsageError(f"spanjury_options: {error}") from error
        except BadCaseFile as error:
            raise pytest.UsageError(f"spanjury_cases: {error}") from error

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.resolve() not in self._files:
            return None
        return _CaseFile.from_parent(parent, path=file_path, suite=self._suite)


class _CaseFile(pytest.File):
    def __init__(self, *, suite: Suite, **where: Any) -> None:
        super().__init__(**where)
        self._suite = suite

    def collect(self) -> Iterator[pytest.Item]:
        yield _CaseTest.from_parent(self, name="replay", suite=self._suite)


class _CaseTest(pytest.Item):
    def __init__(self, *, suite: Suite, **where: Any) -> None:
        super().__init__(**where)
        self._suite = suite

    def runtest(self) -> None:
        self._suite.test(self.path, self.config)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.stem
