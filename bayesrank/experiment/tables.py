"""The log as data frames."""

import numpy as np
import pandas as pd

from bayesrank.data.comparisons import Comparisons
from bayesrank.data.table import Labels
from bayesrank.experiment.ledger import Ledger
from bayesrank.experiment.log import Event

_ROW = np.dtype("i4, i4, f8, f8, O, ?")


def counted_comparisons(ledger: Ledger) -> Comparisons:
    """All but the undone and those of judges left out. Retired items keep theirs."""
    rows = np.array(ledger.log.standing(ledger.position), _ROW)
    rows = rows[~np.isin(rows["f4"], np.array(ledger.left_out, object))]
    left, right, share, weight, judge, unordered = (rows[f"f{at}"].copy() for at in range(6))
    codes, judges = pd.factorize(judge)
    labels = {"judge": Labels(codes.astype(np.int32), judges.tolist())} if any(judges) else {}
    return Comparisons(
        list(ledger.codes), left, right, share, weight, ~unordered, labels, adaptive=ledger.adaptive
    )


def plain_layout(rows: Comparisons) -> pd.DataFrame:
    """A probability becomes two rows, a win for each side, whose weights add up to the answer's."""
    split = ~np.isin(rows.share, (0, 0.5, 1))
    source = np.repeat(np.arange(len(rows)), 1 + split)
    share, split, second = rows.share[source], split[source], np.diff(source, prepend=-1) == 0
    side = np.where(split, 2 * ~second, 2 * share).astype(int)
    weight = rows.weight[source] * np.where(split, np.where(second, 1 - share, share), 1)
    names = pd.array(rows.items, "str")
    table = pd.DataFrame({"left": names[rows.left[source]], "right": names[rows.right[source]]})
    table["winner"] = pd.array(["right", "tie", "left"], "str")[side]
    if (weight != 1).any():
        table["weight"] = weight
    if rows.judges is not None:
        table["judge"] = pd.array(rows.judges.names, "str")[rows.judges.codes[source]]
    if not rows.ordered.all():
        table["ordered"] = rows.ordered[source]
    if rows.adaptive:
        table["chosen_adaptively"] = True
    return table


def history(ledger: Ledger) -> pd.DataFrame:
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
