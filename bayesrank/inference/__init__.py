"""The posterior: PyMC models, samplers and diagnostics. Only this package imports PyMC and ArviZ."""
