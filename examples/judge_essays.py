"""Six judges compare 150 essays over a week, a sheet of questions each a day.

The judges here are SIMULATED, so this runs offline. Real ones would fill in the sheets of
``bayesrank experiment ask --format csv``, or sit at ``bayesrank experiment judge``.
"""

import math
import random
import tempfile
from pathlib import Path

import bayesrank as br

dice = random.Random(0)
SIMULATED_QUALITY = {f"essay-{number:03}": dice.gauss(0, 1.5) for number in range(150)}
# The last one has misread the task, and picks the worse essay.
SIMULATED_JUDGES = {f"simulated-{number}": 1 if number < 6 else -1 for number in range(1, 7)}


def simulated_answer(judge, question):
    lead = SIMULATED_JUDGES[judge] * (SIMULATED_QUALITY[question.left] - SIMULATED_QUALITY[question.right])
    return "left" if dice.random() < 1 / (1 + math.exp(-lead)) else "right"


with tempfile.TemporaryDirectory() as folder:
    path, judges = Path(folder, "essays.db"), list(SIMULATED_JUDGES)
    br.Experiment(list(SIMULATED_QUALITY)[:-1], br.bayes_policy(budget=3000), path).close()

    for day in range(1, 8):
        with br.Experiment.open(path) as e:
            if day == 2:
                e.add("essay-149")  # handed in late
            sheets = {judge: e.ask_batch(80) for judge in judges}
            for judge, sheet in sheets.items():
                e.tell_batch({q.id: simulated_answer(judge, q) for q in sheet if dice.random() < 0.95}, judge)
            e.expire()  # what was left blank goes back to the budget
            checked = e.result().checks.judges
            for judge in checked.index[checked["flagged"]]:
                print(f"Day {day}: leaving out {judge}, who is at odds with the rest.")
                e.leave_out(judge)
                judges.remove(judge)
            print(f"Day {day}: {e.spent:,} answers.")

    with br.Experiment.open(path) as e:
        print("Ranking by simulated judges:")
        print(e.result())
