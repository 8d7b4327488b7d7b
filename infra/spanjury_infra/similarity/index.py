"""Texts in Qdrant, by their embeddings."""

from uuid import UUID

import numpy as np
from qdrant_client import QdrantClient, models
from xxhash import xxh3_64_hexdigest

from spanjury_infra.similarity.messages import Neighbours, Question, Setup
from spanjury_infra.similarity.models import Endpoint, Model, OnnxModel, Vectors

_NEIGHBOURS = 48
_LEAST_SIMILARITY = 0.1

# Models differ in how alike they find texts that have nothing in common. These measure that.
_UNRELATED = (
    "the request timed out",
    "permission denied for this file",
    "the card was declined",
    "syntax error near the end of the query",
    "no seats are left on this flight",
    "the certificate has expired",
    "division by zero",
    "the mailbox is full",
)


class Index:
    def __init__(self, setup: Setup, qdrant: QdrantClient | None = None) -> None:
        self._model: Model = Endpoint(setup.url, setup.model, setup.key) if setup.url else OnnxModel(setup.model)
        probes = self._embed(list(_UNRELATED))
        self._size = probes.shape[1]
        self._floor = float((probes @ probes.T)[np.triu_indices(len(probes), 1)].mean())
        self._embedded = setup.qdrant is None
        self._qdrant = qdrant or _connect(setup)
        self._name = f"{setup.collection}-{xxh3_64_hexdigest(setup.model.encode())}"

    def add(self, question: Question) -> Neighbours:
        """Store the texts, and then find their neighbours, among each other too."""
        scope = xxh3_64_hexdigest(question.scope.encode())
        collection, within = self._place(scope)
        vectors = self._embed(list(question.texts.values())).tolist()
        ids: list[models.ExtendedPointId] = [str(UUID(scope + each)) for each in question.texts]
        self._qdrant.upsert(collection, models.Batch(ids=ids, vectors=vectors, payloads=[{"scope": scope}] * len(ids)))
        least = self._floor + _LEAST_SIMILARITY * (1 - self._floor)
        searches = [
            models.QueryRequest(query=vector, filter=within, limit=_NEIGHBOURS, score_threshold=least)
            for vector in vectors
        ]
        return {
            text: [
                (other, (point.score - self._floor) / (1 - self._floor))
                for point in found.points
                if (other := str(point.id).replace("-", "")[16:]) != text
            ]
            for text, found in zip(question.texts, self._qdrant.query_batch_points(collection, searches), strict=True)
        }

    def _embed(self, texts: list[str]) -> Vectors:
        vectors = self._model.embed(texts)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)

    def _place(self, scope: str) -> tuple[str, models.Filter | None]:
        """A server is slow with many collections. Embedded Qdrant is slow with filters, which it runs in Python."""
        collection = f"{self._name}-{scope}" if self._embedded else self._name
        if not self._qdrant.collection_exists(collection):
            self._qdrant.create_collection(
                collection, models.VectorParams(size=self._size, distance=models.Distance.DOT)
            )
            if not self._embedded:
                tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
                self._qdrant.create_payload_index(collection, "scope", tenant)
        same_scope = models.FieldCondition(key="scope", match=models.MatchValue(value=scope))
        return collection, None if self._embedded else models.Filter(must=[same_scope])


def _connect(setup: Setup) -> QdrantClient:
    if setup.qdrant is None:
        return QdrantClient(path=str(setup.folder))
    return QdrantClient(url=setup.qdrant, api_key=setup.qdrant_key, timeout=30)
