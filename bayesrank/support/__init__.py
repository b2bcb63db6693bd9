"""The solver of Chen, Chen and Li on their support W: the MLE, the GLR and the design."""
