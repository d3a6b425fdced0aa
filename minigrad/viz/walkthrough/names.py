"""What a walkthrough calls the calls, and the values that a layer has named."""

from minigrad.checks.place import Call
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot


class Names:
    """Calls by one caller that would read alike, as in a loop over a cell, get numbers."""

    def __init__(self, snapshot: Snapshot) -> None:
        alike: dict[tuple[Call | None, str], list[Call]] = {}
        for call in dict.fromkeys(call for item in snapshot.results for call in item.calls):
            alike.setdefault((call.outer, call.title), []).append(call)
        self._numbers: dict[Call, int] = {}
        for calls in alike.values():
            if len(calls) > 1:
                self._numbers |= {call: number for number, call in enumerate(calls, 1)}

    def numbered(self, name: str, *calls: Call) -> str:
        """Follow a name with the numbers of those calls that are repeated, as in "cell (3)"."""
        numbers = [str(self._numbers[call]) for call in calls if call in self._numbers]
        return f"{name} ({', '.join(numbers)})" if numbers else name

    def in_full(self, call: Call) -> str:
        """Name a call so that it can be told from all the others, on any level."""
        name = f"{call.path} {call.label}".strip() or call.title
        return formatting.printable(self.numbered(name, *call.chain()), 200)

    def of_value(self, item: Item) -> str:
        """Use the layer's own words for a value, if it has any, as in "gates at time 3"."""
        meaning = item.node.meaning
        call = item.node.call
        if not meaning:
            return formatting.heading(item)
        if call.time:
            return f"{meaning.words} at time {call.time[0]}"
        return self.numbered(meaning.words, call)

    def place_of_use(self, user: Item) -> str:
        """Say where a value was used, as in "time step 3" or "lm_head"."""
        call = user.node.call
        name = call.label if call.time else call.path or formatting.operation(user)
        return formatting.printable(self.numbered(name, *user.calls))
