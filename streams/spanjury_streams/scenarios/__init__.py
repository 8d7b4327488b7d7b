"""Plays scenarios against agents' endpoints, and grades the plays."""

from spanjury_core.scenarios.played import About, Played
from spanjury_infra.control import Control
from spanjury_schemas.scenarios import Scenario
from spanjury_streams.scenarios.grading import grade
from spanjury_streams.scenarios.playing import play

__all__ = ["About", "Played", "enabled_scenarios", "grade", "play"]


def enabled_scenarios(control: Control, project: str, agent: str) -> list[Scenario]:
    return [each for each in control.all(Scenario, project) if each.agent == agent and each.enabled]
