"""Reading labeled and numeric columns from text files, workbooks, Parquet files and DataFrames."""
