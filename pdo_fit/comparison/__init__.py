"""Compare models. In: fits of the same choices. Out: their scores on left-out trials and participants."""
