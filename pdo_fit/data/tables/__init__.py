"""Files as labs save them. In: paths or DataFrames. Out: rows under our column names, which remember their lines."""
