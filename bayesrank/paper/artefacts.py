"""What ``bayesrank paper`` can make. This module stays light, because the command's help reads it."""

# Each name's module and function, in the order of the report.
ARTEFACTS = {
    "reading": "reading:reading",
    "figure1": "difficulty:figure1",
    "figure2": "difficulty:figure2",
    "table1": "simulations:table1",
    "table2": "simulations:table2",
    "table3": "simulations:table3",
    "risk": "risk:bayes_risk",
    "banded-graphs": "existence:banded_graphs",
    "existence": "existence:existence_chance",
}
