"""Converts between Python's offsets, in code points, and the host's, in UTF-8 bytes."""

from collections import defaultdict
from collections.abc import Iterable

from .event import Span


def convert_spans(spans: Iterable[Span], texts: list[str], *, to_bytes: bool) -> dict[Span, Span]:
    """Maps each of `spans` to the other unit. Each text is scanned once for all of its spans."""
    spans = set(spans)
    offsets_by_text: dict[int, set[int]] = defaultdict(set)
    for start, end, text_index in spans:
        offsets_by_text[text_index] |= {start, end}
    offset_maps = {
        text_index: _convert_offsets(sorted(offsets), texts[text_index], to_bytes)
        for text_index, offsets in offsets_by_text.items()
    }
    converted = {}
    for span in spans:
        offset_map = offset_maps[span.text]
        converted[span] = Span(offset_map[span.start], offset_map[span.end], span.text)
    return converted


def _convert_offsets(sorted_offsets: list[int], text: str, to_bytes: bool) -> dict[int, int]:
    source = text if to_bytes else text.encode()
    for offset in (sorted_offsets[0], sorted_offsets[-1]):
        if not 0 <= offset <= len(source):
            raise IndexError(f"span offset {offset} is outside a text of length {len(source)}")
    offset_map = {}
    previous_offset = 0
    converted_offset = 0
    for offset in sorted_offsets:
        segment = source[previous_offset:offset]
        converted_offset += len(segment.encode() if isinstance(segment, str) else segment.decode())
        offset_map[offset] = converted_offset
        previous_offset = offset
    return offset_map
