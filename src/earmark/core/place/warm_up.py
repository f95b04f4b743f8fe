"""Filling the index with what nearly every request reads, so that the first request need not."""

from earmark.core.index import HostIndex, measures
from earmark.core.model.request import DEFAULT_RANKING
from earmark.core.ranking.free_room import CPU_CLASSES, MEMORY_CLASS
from earmark.core.ranking.named import ranking_named


def warm_up(index: HostIndex) -> None:
    ranking_named(index, DEFAULT_RANKING).keep_up()
    index.column(measures.is_open)
    index.column(measures.is_owned_by, True)
    for resource in (CPU_CLASSES[0], MEMORY_CLASS):
        measures.free_by_provider(index, resource)
    index.column(measures.free_cards)
