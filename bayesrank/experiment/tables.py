"""The log as data frames."""

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.table import Labels
from bayesrank.experiment.ledger import Ledger
from bayesrank.experiment.log import ROW, Event, context_in, facts_in, ties_in
from bayesrank.experiment.names import name_of
from bayesrank.experiment.store import Store

_ROUNDING = 1e-12


def counted_comparisons(store: Store) -> Comparisons:
    """All but the undone and those of judges left out. Retired items keep theirs."""
    return comparisons_of(store.ledger, store.ledger.counted(store.ledger.position))


def comparisons_of(ledger: Ledger, rows: np.ndarray) -> Comparisons:
    left, right, share, weight, judge, unordered, detail = (
        rows[name].copy() for name in list(ROW.fields or ())[:7]
    )
    ties = np.array(list(map(ties_in, share.tolist(), detail))) if any(detail) else None
    codes, judges = pd.factorize(judge)
    labels = {"judge": Labels(codes.astype(np.int32), judges.tolist())} if any(judges) else {}
    if ledger.contexts:
        names = ["", *map(name_of, ledger.contexts)]
        labels["context"] = Labels(np.array(list(map(context_in, detail)), np.int32) + 1, names)
    columns = left, right, share, weight, ~unordered, labels
    return Comparisons(list(ledger.codes), *columns, adaptive=ledger.adaptive, stated_ties=ties)


def plain_layout(store: Store) -> pd.DataFrame:
    """A row that holds several outcomes, as a probability does, becomes a weighted row for each."""
    rows = comparisons_of(store.ledger, logged := store.ledger.counted(store.ledger.position))
    ties = rows.ties
    parts = np.column_stack([rows.share - ties / 2, ties, 1 - rows.share - ties / 2])
    source, outcome = np.nonzero(parts > _ROUNDING * ties[:, None])
    weight = rows.weight[source] * parts[source, outcome]
    names = pd.array(rows.items, "str")
    table = pd.DataFrame({"left": names[rows.left[source]], "right": names[rows.right[source]]})
    table["winner"] = pd.array(["left", "tie", "right"], "str")[outcome]
    if (weight != 1).any():
        table["weight"] = weight
    for name, labels in rows.labels.items():
        table[name] = pd.array(labels.names, "str")[labels.codes[source]]
    if not rows.ordered.all():
        table["ordered"] = rows.ordered[source]
    if rows.adaptive:
        table["chosen_adaptively"] = True
    if any(kept := [facts_in(detail).get("columns", {}) for detail in logged["detail"]]):
        table = table.join(pd.DataFrame(kept).iloc[source].reset_index(drop=True))
    return table


def history(store: Store) -> pd.DataFrame:
    ledger = store.ledger
    table = pd.DataFrame(ledger.log.after(0)[: ledger.position], columns=list(Event._fields))
    names = np.array([*ledger.codes, ""], object)
    return table.drop(columns="flag").assign(
        time=pd.to_datetime(table["time"], unit="s", utc=True).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        question=table["question"].astype("Int64").mask(table["question"] == 0),
        left=names[table["left"]],
        right=names[table["right"]],
        share=table["share"].mask(table["weight"] == 0),
        weight=table["weight"].mask(table["weight"] == 0),
    )
