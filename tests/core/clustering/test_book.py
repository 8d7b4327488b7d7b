from datetime import UTC, datetime, timedelta

import pytest

from spanjury_core.clustering import book as books
from spanjury_core.clustering.book import Book
from spanjury_schemas.clusters import Delete, Merge, SetStatus, Split

START = datetime(2027, 1, 1, tzinfo=UTC)
REFUSED, DECLINED, REJECTED = (f"{words} card" for words in ("bank refused", "declined: no such luck for", "we reject"))


class Desk:
    """A book whose clock moves a second with each thing that happens."""

    def __init__(self):
        self.book, self.now = Book("shop", "support"), START

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now

    def see(self, template, decided_at=None):
        sighting = {"signature": template, "template": template, "evaluator": "tool_success", "step": "pay"}
        sighting |= {"env": "prod", "taxonomy": None, "decided_at": decided_at or self.tick()}
        return self.book.see(sighting, self.now)

    def match(self, template, *others):
        self.book.match(self.book.signatures[template], [(other, 0.99) for other in others], "model", self.tick())

    def of(self, template):
        return self.book.root(self.book.signatures[template].cluster_id)

    def edit(self, kind, template, **fields):
        edit = kind(
            project="shop", agent="support", cluster_id=self.of(template).cluster_id, time=self.tick(), **fields
        )
        self.book.obey(edit)
        return edit


@pytest.fixture
def desk():
    desk = Desk()
    for template in (REFUSED, DECLINED, REJECTED):
        desk.see(template)
    return desk


def test_the_older_of_two_clusters_keeps_its_id_and_the_other_id_leads_to_it(desk):
    older, newer = desk.of(REFUSED).cluster_id, desk.of(DECLINED).cluster_id

    desk.match(DECLINED, REJECTED)
    desk.match(REFUSED, DECLINED)

    assert desk.of(REJECTED).cluster_id == desk.book.root(newer).cluster_id == older


def test_a_cluster_that_a_person_has_changed_keeps_its_id_and_status(desk):
    desk.edit(SetStatus, DECLINED, status="ignored")
    ignored = desk.of(DECLINED)

    desk.match(REFUSED, DECLINED)

    assert (desk.of(REFUSED), ignored.status) == (ignored, "ignored")


def test_a_cluster_that_has_been_announced_is_not_hidden_in_an_ignored_one(desk):
    desk.edit(SetStatus, DECLINED, status="ignored")
    desk.of(REFUSED).announced_envs = ["prod"]

    desk.match(REFUSED, DECLINED)

    assert desk.of(REFUSED).status == "open"


def test_a_split_is_not_undone_by_a_signature_that_is_near_to_both_parts(desk):
    desk.match(REFUSED, DECLINED)
    split = desk.edit(Split, REFUSED, signatures=[DECLINED], new_id="new")

    desk.match(REJECTED, DECLINED, REFUSED)
    desk.match(REFUSED, DECLINED)
    desk.book.obey(split)

    assert desk.of(REJECTED).cluster_id == desk.of(DECLINED).cluster_id == "new" != desk.of(REFUSED).cluster_id


def test_merging_two_clusters_into_each_other_leaves_one(desk):
    one, other = desk.of(REFUSED).cluster_id, desk.of(DECLINED).cluster_id

    desk.edit(Merge, REFUSED, others=[other, one, "unknown"])
    desk.book.obey(Merge(project="shop", agent="support", cluster_id=other, others=[one], time=desk.tick()))

    assert desk.book.root(other).cluster_id == desk.book.root(one).cluster_id == one


def test_a_deleted_cluster_comes_back_with_a_new_failure_and_not_with_a_replayed_one(desk):
    cluster = desk.of(REFUSED)
    desk.edit(Delete, REFUSED)

    desk.see(REFUSED, decided_at=START)
    assert cluster.deleted

    desk.see(REFUSED)
    assert desk.of(REFUSED) is cluster and cluster.is_open


def test_past_the_limit_new_signatures_share_one_cluster(desk, monkeypatch):
    monkeypatch.setattr(books, "MAX_SIGNATURES", 3)

    placed = {desk.see(template).template for template in ("one more", "and another", REFUSED)}

    assert (placed, len(desk.book.signatures)) == ({books.OVERFLOW, REFUSED}, 4)
