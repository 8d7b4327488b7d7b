"""Versions of an evaluator that differ only in when it runs give the same scores, so they are taken together."""

from collections.abc import Mapping

from spanjury_core.judging.plans import Plan


def versions_alike(plans: Mapping[int, Plan], version: int) -> list[int]:
    if version not in plans:
        return []
    return [number for number, plan in plans.items() if plan.fingerprint == plans[version].fingerprint]
