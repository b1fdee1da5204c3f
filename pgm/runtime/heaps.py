"""A priority queue for kernels. It has one type of item, so that it is compiled once."""

import heapq
from functools import partial

from pgm.runtime.jit import helper

# Each `partial` keeps the standard function itself from being given a new meaning in Numba.
HeapItem = tuple[int, float, int]


@helper(allocates=True)
def empty_heap() -> list[HeapItem]:
    return [(0, 0.0, 0) for _ in range(0)]


@helper(allocates=True, uncompiled=partial(heapq.heappush))
def push(heap: list[HeapItem], item: HeapItem) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


@helper(allocates=True, uncompiled=partial(heapq.heappop))
def pop(heap: list[HeapItem]) -> HeapItem:
    least, last = heap[0], heap.pop()
    n = len(heap)
    if n:
        hole = 0
        while 2 * hole + 1 < n:
            child = 2 * hole + 1
            if child + 1 < n and _is_before(heap[child + 1], heap[child]):
                child += 1
            heap[hole] = heap[child]
            hole = child
        _rise(heap, hole, last)
    return least


@helper(inline=True, allocates=True)
def _rise(heap: list[HeapItem], hole: int, item: HeapItem) -> None:
    while hole and _is_before(item, heap[(hole - 1) >> 1]):
        parent = (hole - 1) >> 1
        heap[hole] = heap[parent]
        hole = parent
    heap[hole] = item


@helper(inline=True)
def _is_before(one: HeapItem, other: HeapItem) -> bool:
    return one < other
