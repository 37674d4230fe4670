"""Plan a study. In: a model and a design. Out: its power, and recovery and calibration over simulated fits."""
